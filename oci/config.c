#include "oci/config.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/memory.h"
#include "oci/decode.h"

#define FILE_NAME "config.json"

static char *decode_host_name(struct oci_decoder *decoder, struct json name)
{
    size_t length = strlen(json_string(name));
    if (length > HOST_NAME_MAX)
        json_fail(name, "the name is longer than %d bytes", HOST_NAME_MAX);
    return length ? oci_copy(decoder, name) : NULL;
}

static bool is_in_pod(struct json annotations)
{
    return *json_string(json_member(annotations, "io.kubernetes.cri.sandbox-id")) ||
           *json_string(json_member(annotations, "io.kubernetes.cri-o.SandboxID"));
}

/* Podman 4 copies an image's annotations into the config, so under podman a workload could pose as one. */
static bool is_pause_container(struct json annotations, bool has_manager)
{
    return !has_manager &&
           !strcmp(json_string(json_member(annotations, "io.kubernetes.cri.container-type")), "sandbox");
}

/* A container can be created without a process, though not started. */
static void make_idle_process(struct oci_decoder *decoder)
{
    struct oci_process *process = &decoder->config->process;
    process->args.items = process->env.items = oci_allocate(decoder, 1, sizeof(char *));
    process->cwd = oci_copy_text(decoder, "/");
}

static void decode_config(struct oci_decoder *decoder, struct json top, const char *bundle)
{
    struct oci_config *config = decoder->config;
    config->bundle = oci_copy_text(decoder, bundle);
    config->version = oci_copy_text(decoder, json_string(json_member(top, "ociVersion")));
    struct json annotations = json_member(top, "annotations");
    config->annotations = oci_copy_pairs(decoder, annotations);
    config->in_pod = is_in_pod(annotations);
    config->has_manager = json_present(json_member(annotations, "io.container.manager"));
    config->is_pause = is_pause_container(annotations, config->has_manager);
    oci_decode_hooks(decoder, json_member(top, "hooks"));
    if (json_present(json_member(top, "process")))
        oci_decode_process(decoder, json_member(top, "process"));
    else
        make_idle_process(decoder);

    struct json root = json_require(json_member(top, "root"));
    config->root = oci_copy_path(decoder, json_member(root, "path"), bundle);
    config->root_readonly = json_boolean(json_member(root, "readonly"));
    config->hostname = decode_host_name(decoder, json_member(top, "hostname"));
    config->domainname = decode_host_name(decoder, json_member(top, "domainname"));
    oci_decode_mounts(decoder, json_member(top, "mounts"));
    oci_decode_linux(decoder, json_member(top, "linux"));
}

static void free_decoder(struct oci_decoder *decoder)
{
    oci_config_free(decoder->config);
    json_free(&decoder->document);
    buffer_free(&decoder->unknown_capabilities);
    buffer_free(&decoder->unknown_resources);
}

/* Without a `bundle` the document is a process. */
static int parse(const char *text, size_t size, const char *name, const char *bundle, struct oci_config **out,
                 struct error *error)
{
    CLEANUP(free_decoder)
    struct oci_decoder decoder = {.unknown_capabilities = BUFFER_INIT(KIB),
                                  .unknown_resources = BUFFER_INIT(KIB)};
    decoder.config = memory_alloc(sizeof(*decoder.config));
    if (!decoder.config)
        return error_system(error, ENOMEM, "%s", name);
    if (json_parse(&decoder.document, text, size, error))
        return error_prefix(error, "%s", name);

    struct json top = json_require(json_root(&decoder.document));
    decoder.config->undecoded.items = oci_allocate(&decoder, 1, sizeof(char *));
    if (bundle)
        decode_config(&decoder, top, bundle);
    else
        oci_decode_process(&decoder, top);
    if (json_result(&decoder.document))
        return error_prefix(error, "%s", name);

    /* Warnings come last, so that a refused file gets only one line. */
    if (decoder.unknown_capabilities.size)
        log_warning("%s: process.capabilities: ignoring unknown capabilities:%s", name,
                    buffer_text(&decoder.unknown_capabilities));
    oci_resources_warn(FILE_NAME ": linux.resources", &decoder.unknown_resources);
    *out = decoder.config;
    decoder.config = NULL;
    return 0;
}

int oci_config_parse(const char *text, size_t size, const char *bundle, struct oci_config **out,
                     struct error *error)
{
    return parse(text, size, FILE_NAME, bundle, out, error);
}

int oci_process_parse(const char *text, size_t size, const char *name, struct oci_config **out,
                      struct error *error)
{
    return parse(text, size, name, NULL, out, error);
}

int oci_read_file(const char *path, struct buffer *text, struct error *error)
{
    /* Look before opening: a FIFO would block, and opening a device can act on it. */
    struct stat status;
    if (stat(path, &status) < 0)
        return error_system(error, errno, "%s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s: not a regular file", path);

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    int err = fd < 0 ? -errno : buffer_read_fd(text, fd);
    if (err == -EFBIG)
        return error_set(error, EFBIG, "%s: the file is larger than %lu MiB", path, JSON_MAX_BYTES / MIB);
    return err ? error_system(error, -err, "%s", path) : 0;
}

int oci_config_load(const char *bundle, struct oci_config **out, struct error *error)
{
    char directory[PATH_MAX], path[PATH_MAX + sizeof(FILE_NAME)];
    struct stat status;
    if (!realpath(bundle, directory) || stat(directory, &status) < 0)
        return error_system(error, errno, "bundle %s", bundle);
    if (!S_ISDIR(status.st_mode))
        return error_set(error, ENOTDIR, "bundle %s: not a directory; name the one that holds " FILE_NAME,
                         bundle);
    snprintf(path, sizeof(path), "%s/" FILE_NAME, directory);

    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    int err = oci_read_file(path, &text, error);
    return err ? err : oci_config_parse(buffer_text(&text), text.size, directory, out, error);
}

int oci_process_load(const char *path, struct oci_config **out, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    int err = oci_read_file(path, &text, error);
    return err ? err : oci_process_parse(buffer_text(&text), text.size, path, out, error);
}
