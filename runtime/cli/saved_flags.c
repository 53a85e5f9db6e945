#include "runtime/cli/saved_flags.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/whole_file.h"
#include "oci/json.h"
#include "oci/json_writer.h"

#define FORMAT_VERSION 1
#define PATH_BYTES (PATH_MAX + sizeof(SAVED_FLAGS_FILE))

static const char *const platforms[] = {
    [PLATFORM_AUTOMATIC] = "auto", [PLATFORM_SECCOMP] = "seccomp", [PLATFORM_PTRACE] = "ptrace"};
static const char *const networks[] = {
    [NETWORK_AUTO] = "auto", [NETWORK_NONE] = "none", [NETWORK_PACKET] = "packet", [NETWORK_RELAY] = "relay"};

static void decode_policy_file(struct json value, struct oci_config *config, struct runtime_options *options)
{
    const char *path = json_string(value);
    char *copy = oci_config_allocate(config, strlen(path) + 1, 1);
    if (!copy) {
        json_fail_memory(value.document);
        return;
    }
    memcpy(copy, path, strlen(path) + 1);
    buffer_append(&options->policy_files, &copy, sizeof(copy));
}

static void decode(struct json saved, struct oci_config *config, struct runtime_options *options)
{
    struct json version = json_require(json_member(saved, "version"));
    if (json_unsigned(version, UINT32_MAX) != FORMAT_VERSION)
        json_fail(version, "this csbx reads version %d", FORMAT_VERSION);
    int platform = json_choice(json_member(saved, "platform"), "platform", platforms, ARRAY_SIZE(platforms));
    int network = json_choice(json_member(saved, "network"), "network", networks, ARRAY_SIZE(networks));
    if (options->platform == PLATFORM_AUTOMATIC)
        options->platform = MAX(platform, 0);
    if (options->sentry.network == NETWORK_AUTO)
        options->sentry.network = MAX(network, 0);
    options->sentry.strict |= json_boolean(json_member(saved, "strict"));
    options->sentry.overlay |= json_boolean(json_member(saved, "overlay"));

    struct json policy = json_member(saved, "policy");
    if (options->policy_files.size)
        return;
    if (json_is(policy, JSON_ARRAY)) {
        json_for_each (item, policy, JSON_ARRAY)
            decode_policy_file(item, config, options);
    } else if (*json_string(policy)) {
        decode_policy_file(policy, config, options);
    }
}

int saved_flags_restore(struct oci_config *config, struct runtime_options *options, struct error *error)
{
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "%s/" SAVED_FLAGS_FILE, config->bundle);
    if (!config->has_manager || (access(path, F_OK) && errno == ENOENT))
        return 0;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    if (oci_read_file(path, &text, error))
        return -error->code;
    CLEANUP(json_free) struct json_document document;
    if (!json_parse(&document, buffer_text(&text), text.size, error))
        decode(json_require(json_root(&document)), config, options);
    return json_result(&document) ? error_prefix(error, "%s", path) : 0;
}

static bool has_any_flag(const struct runtime_options *options)
{
    return options->policy_files.size || options->platform != PLATFORM_AUTOMATIC ||
           options->sentry.network != NETWORK_AUTO || options->sentry.strict || options->sentry.overlay;
}

/* The next `create` may have another working directory. Symlinks stay, so that it follows them afresh. */
static int make_absolute(const char *path, struct buffer *out)
{
    char directory[PATH_MAX];
    if (path[0] != '/' && !getcwd(directory, sizeof(directory)))
        return -errno;
    if (path[0] != '/')
        buffer_printf(out, "%s/", directory);
    buffer_printf(out, "%s", path);
    return out->failed ? -ENAMETOOLONG : 0;
}

/* A single file is a string, which earlier versions can read. */
static int encode_policy_files(const struct buffer *files, struct json_writer *writer)
{
    bool several = files->size > sizeof(char *);
    int err = 0;
    if (several)
        json_open_array(writer, "policy");
    buffer_for_each (path, files, char *) {
        AUTO_BUFFER struct buffer absolute = BUFFER_INIT(PATH_MAX);
        err = err ?: make_absolute(*path, &absolute);
        json_put_string(writer, several ? NULL : "policy", buffer_text(&absolute));
    }
    if (several)
        json_close_array(writer);
    return err;
}

static int encode(const struct runtime_options *options, struct buffer *text)
{
    struct json_writer writer = json_writer_start(text, true);
    json_open_object(&writer, NULL);
    json_put_unsigned(&writer, "version", FORMAT_VERSION);
    int err = encode_policy_files(&options->policy_files, &writer);
    json_put_string(&writer, "network", networks[options->sentry.network]);
    json_put_string(&writer, "platform", platforms[options->platform]);
    json_put_boolean(&writer, "strict", options->sentry.strict);
    json_put_boolean(&writer, "overlay", options->sentry.overlay);
    json_close_object(&writer);
    return json_writer_finish(&writer) ?: err;
}

int saved_flags_save(const struct oci_config *config, const struct runtime_options *options,
                     struct error *error)
{
    if (!config->has_manager || !has_any_flag(options))
        return 0;
    char path[PATH_BYTES];
    snprintf(path, sizeof(path), "%s/" SAVED_FLAGS_FILE, config->bundle);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    int err = encode(options, &text) ?: whole_file_publish(path, text.data, text.size, 0644);
    return err ? error_system(error, -err, "cannot keep csbx's flags for the container's next start: %s",
                              path)
               : 0;
}
