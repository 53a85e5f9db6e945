#include "runtime/container/proxy_setup.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/helper_programs.h"
#include "base/memory.h"

#define MAX_ROOTS_BYTES (32 * MIB)

void proxy_inputs_free(struct proxy_inputs *inputs)
{
    secrets_free(&inputs->secrets);
    buffer_free(&inputs->shown);
    buffer_free(&inputs->roots);
    buffer_free(&inputs->system_roots);
}

static bool needs_proxy(const struct policy *policy)
{
    const struct policy_allowance *network = &policy->network;
    for (size_t i = 0; i < network->layer_count; i++)
        for (size_t j = 0; j < network->layers[i].count; j++)
            if (strchr(network->layers[i].items[j], ' '))
                return true;
    return policy->secrets.count;
}

static int append_file(int directory, const char *path, struct buffer *out)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    int err = fd < 0 ? -errno : buffer_read_fd(out, fd);
    if (!err)
        buffer_append(out, "\n", 1);
    return err;
}

/* OpenSSL finds a certificate there only under the hash of its subject. */
static void append_directory(const char *path, struct buffer *out)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (!fnmatch("????????.[0-9]*", entry->d_name, 0))
            append_file(dirfd(directory), entry->d_name, out);
    closedir(directory);
}

/* As in OpenSSL, the system's roots count unless both variables lead elsewhere. */
static int read_roots(struct proxy_inputs *inputs, struct error *error)
{
    static const char *const paths[] = {SYSTEM_ROOTS_PATHS};
    const char *file = getenv("SSL_CERT_FILE") ?: "", *directories = getenv("SSL_CERT_DIR") ?: "";
    struct buffer *roots = &inputs->roots, *system = &inputs->system_roots;
    *roots = *system = BUFFER_INIT(MAX_ROOTS_BYTES);
    for (size_t i = 0; !system->size && i < ARRAY_SIZE(paths); i++)
        append_file(AT_FDCWD, paths[i], system);
    int err = *file ? append_file(AT_FDCWD, file, roots) : 0;
    if (err)
        return error_system(error, -err, "SSL_CERT_FILE: %s", file);
    if (*file && !memmem(buffer_text(roots), roots->size, "CERTIFICATE-----", strlen("CERTIFICATE-----")))
        return error_set(error, EINVAL, "SSL_CERT_FILE: %s has no certificate in PEM", file);
    AUTO_FREE char *list = memory_string(directories);
    for (char *rest = list, *directory; (directory = strsep(&rest, ":"));)
        append_directory(directory, roots);
    if (!*file || !*directories)
        buffer_append(roots, system->data, system->size);
    return roots->failed || !list ? error_set(error, ENOMEM, "cannot hold the trusted certificates") : 0;
}

int proxy_setup_gather(struct oci_config *config, const struct policy *policy, struct proxy_inputs *inputs,
                       struct proxy_setup *setup, struct error *error)
{
    if (config->is_pause || !needs_proxy(policy))
        return 0;
    inputs->shown = BUFFER_INIT(SECRETS_MAX_SHOWN_BYTES);
    secrets_list_shown(config, &inputs->shown);
    if (helpers_find(PROXY_PROGRAM, inputs->program, error) || read_roots(inputs, error) ||
        secrets_read(&policy->secrets, &inputs->shown, &inputs->secrets, error))
        return -error->code;
    *setup = (struct proxy_setup){inputs->program, inputs->roots, {.spare_roots = inputs->system_roots.data}};
    return secrets_make_stand_ins(&inputs->secrets, config, &setup->plan.stand_ins, error);
}
