#include "runtime/container/namespaces/sysctls.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "protocol/tunables.h"
#include "runtime/container/namespaces/namespaces.h"

#define DIRECTORY "/proc/sys/"
#define NETWORK "net/"
#define PING_GROUPS "net/ipv4/ping_group_range"
#define NO_PING_GROUPS "1\t0\n"

enum treatment {
    FOR_NETWORK,
    FOR_SENTRY,
    FOR_DOMAIN_NAME,
    IGNORED,
};

static const struct family {
    const char *pattern;
    enum oci_namespace_type type;
    enum treatment treatment;
} families[] = {
    {NETWORK "*", OCI_NAMESPACE_NETWORK, FOR_NETWORK},
    {"kernel/domainname", OCI_NAMESPACE_UTS, FOR_DOMAIN_NAME},
    {"kernel/shmmax", OCI_NAMESPACE_IPC, FOR_SENTRY},
    {"kernel/shmmni", OCI_NAMESPACE_IPC, FOR_SENTRY},
    {"kernel/shmall", OCI_NAMESPACE_IPC, IGNORED},
    {"kernel/shm_rmid_forced", OCI_NAMESPACE_IPC, IGNORED},
    {"kernel/sem", OCI_NAMESPACE_IPC, IGNORED},
    {"kernel/msgmax", OCI_NAMESPACE_IPC, FOR_SENTRY},
    {"kernel/msgmn[bi]", OCI_NAMESPACE_IPC, FOR_SENTRY},
    {"fs/mqueue/*", OCI_NAMESPACE_IPC, FOR_SENTRY},
};

/*
 * As in sysctl.d(5), the first dot or slash of a name is its separator, and the other stands for a dot in an
 * interface's name. Returns false for one that is too long or could lead elsewhere.
 */
static bool name_to_path(const char *name, char path[NAME_MAX])
{
    if (snprintf(path, NAME_MAX, "%s", name) >= NAME_MAX)
        return false;
    if (name[strcspn(name, "./")] == '.')
        for (char *at = path; (at = strpbrk(at, "./")); at++)
            *at = *at == '.' ? '/' : '.';
    return !strstr(path, "/.") && !strstr(path, "//");
}

static const struct family *find_family(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(families); i++)
        if (!fnmatch(families[i].pattern, path, 0))
            return &families[i];
    return NULL;
}

static int prepare_one(struct oci_config *config, const struct oci_pair *setting, struct error *error)
{
    char path[NAME_MAX];
    if (!name_to_path(setting->key, path))
        return error_field_set(error, EINVAL, "linux.sysctl", "%.100s: not the name of a setting",
                               setting->key);
    if (!strcmp(path, "kernel/hostname"))
        return error_field_set(error, EINVAL, "linux.sysctl",
                               "%.100s is not allowed; use the field \"hostname\"", setting->key);
    const struct family *family = find_family(path);
    if (!family)
        return error_field_set(error, EINVAL, "linux.sysctl",
                               "%.100s is not in a separate kernel namespace, and would change the host",
                               setting->key);
    if (namespace_is_inherited(config, family->type))
        return error_field_set(error, EINVAL, "linux.sysctl",
                               "%.100s is not allowed in the host's %s namespace", setting->key,
                               oci_namespace_name(family->type));

    if (family->treatment == FOR_SENTRY && !tunable_show(path, NULL))
        return error_field_set(error, ENOENT, "linux.sysctl", "%.100s: there is no such setting",
                               setting->key);
    if (family->treatment == FOR_SENTRY && tunable_set(path, setting->value))
        return error_field_set(error, EINVAL, "linux.sysctl", "%.100s: expected a number, found \"%.80s\"",
                               setting->key, setting->value);
    if (family->treatment == FOR_DOMAIN_NAME && strlen(setting->value) > HOST_NAME_MAX)
        return error_field_set(error, EINVAL, "linux.sysctl", "%.100s: the name is longer than %d bytes",
                               setting->key, HOST_NAME_MAX);
    if (family->treatment == FOR_DOMAIN_NAME)
        config->domainname = setting->value;
    if (family->treatment == IGNORED)
        log_warning("config.json: linux.sysctl: %.100s: not supported, and ignored", setting->key);
    return 0;
}

int sysctls_prepare(struct oci_config *config, struct error *error)
{
    int err = 0;
    for (size_t i = 0; !err && i < config->sysctls.count; i++)
        err = prepare_one(config, &config->sysctls.items[i], error);
    return err;
}

/* What the host has made of a value is what counts. */
static int take_from_host(const char *path, bool given)
{
    char file[sizeof(DIRECTORY) + NAME_MAX], text[64];
    snprintf(file, sizeof(file), DIRECTORY "%s", path);
    ssize_t length = fd_read_text(AT_FDCWD, file, text, sizeof(text));
    if (length < 0)
        return (int)length;
    /* Nobody has asked for Linux's default, with which no guest could ping. */
    if (!given && !strcmp(path, PING_GROUPS) && !strcmp(text, NO_PING_GROUPS))
        return 0;
    return tunable_set(path, text);
}

static int apply_one(struct oci_config *config, const char *path, char *value)
{
    char file[sizeof(DIRECTORY) + NAME_MAX];
    snprintf(file, sizeof(file), DIRECTORY "%s", path);
    int err = fd_write_text(AT_FDCWD, file, value);
    if (err || oci_pairs_find(&tunables.passed_on, path))
        return err ? err : -EEXIST;
    if (tunable_show(path, NULL))
        return take_from_host(path, true);

    size_t size = strlen(path) + 1;
    char *key = oci_config_allocate(config, size, 1);
    if (!key)
        return -ENOMEM;
    tunables.passed_on.items[tunables.passed_on.count++] = (struct oci_pair){memcpy(key, path, size), value};
    return 0;
}

int sysctls_apply_network(struct oci_config *config, struct error *error)
{
    /* A kernel without IPv6 lacks some. */
    for (size_t i = 0; config->namespaces[OCI_NAMESPACE_NETWORK].path && tunable_path(i); i++)
        if (!strncmp(tunable_path(i), NETWORK, strlen(NETWORK)))
            take_from_host(tunable_path(i), false);

    tunables.passed_on.items = oci_config_allocate(config, config->sysctls.count, sizeof(struct oci_pair));
    if (!tunables.passed_on.items)
        return error_field_system(error, ENOMEM, "linux.sysctl", NULL);
    for (size_t i = 0; i < config->sysctls.count; i++) {
        const struct oci_pair *setting = &config->sysctls.items[i];
        char path[NAME_MAX];
        if (!name_to_path(setting->key, path) || strncmp(path, NETWORK, strlen(NETWORK)) != 0)
            continue;
        int err = apply_one(config, path, setting->value);
        if (err)
            return error_field_system(error, -err, "linux.sysctl", "%.100s: cannot set it to \"%.80s\"",
                                      setting->key, setting->value);
    }
    return 0;
}
