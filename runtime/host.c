#include "runtime/host.h"

#include <errno.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/log.h"
#include "sentry/platform/platform.h"

/* Parts of a config that restrict the workload, or set it up. Running without them would mislead. */
static const char *const indispensable[] = {
    "hooks",
    "linux.seccomp",
    "linux.resources",
    "mounts[].uidMappings",
    "mounts[].gidMappings",
    "mounts[].options.idmap",
    "mounts[].options.ridmap",
};

static int check_undecoded(const struct oci_config *config, struct error *error)
{
    for (char **name = config->undecoded.items; *name; name++)
        for (size_t i = 0; i < ARRAY_SIZE(indispensable); i++)
            if (!strcmp(*name, indispensable[i]))
                return error_set(error, EOPNOTSUPP,
                                 "config.json: %s: not supported; remove it to run without it", *name);
    for (char **name = config->undecoded.items; *name; name++)
        log_warning("config.json: %s: not supported, and ignored", *name);
    return 0;
}

int host_check_config(const struct oci_config *config, struct error *error)
{
    /* The newest call that csbx cannot do without. */
    if (mount_setattr(-1, "", ~0U, NULL, 0) && errno == ENOSYS)
        return error_set(error, ENOSYS, "this kernel lacks mount_setattr: csbx needs Linux 5.12 or later");
    if (geteuid() && !config->namespaces[OCI_NAMESPACE_USER].given)
        return error_set(
            error, EPERM,
            "config.json has no user namespace: run as root, or start from `csbx spec --rootless`");
    return check_undecoded(config, error);
}

int host_choose_platform(enum platform_choice choice, bool *notify, struct error *error)
{
    static const char *const reasons[] = {
        [NOTIFY_UNAVAILABLE] = "seccomp notification is taken, or the kernel is older than Linux 5.19",
        [NOTIFY_LOSES_RESULTS] =
            "this kernel can lose the reply to a seccomp notification (it lacks commit cce436aafc2a)",
    };
    *notify = false;
    if (choice == PLATFORM_PTRACE)
        return 0;
    enum notify_support support = platform_probe_notify();
    *notify = support == NOTIFY_WORKS;
    if (!*notify && choice == PLATFORM_SECCOMP)
        return error_set(error, EOPNOTSUPP, "--platform=seccomp: %s; use --platform=ptrace",
                         reasons[support]);
    if (!*notify)
        log_debug("using the ptrace platform: %s", reasons[support]);
    return 0;
}
