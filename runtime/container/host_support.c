#include "runtime/container/host_support.h"

#include <errno.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "protocol/guest_process.h"

#define NO_MODULES "the host's security modules do not see a guest's files"
#define NO_AGENT "a guest's calls go to the sentry, and to no other agent"

/* Parts of a config that restrict the workload, or set it up. Running without them would mislead. */
static const struct {
    const char *name, *reason;
} indispensable[] = {
    {"process.apparmorProfile", NO_MODULES},
    {"process.selinuxLabel", NO_MODULES},
    {"linux.seccomp: SCMP_ACT_NOTIFY", NO_AGENT},
    {"linux.seccomp.listenerPath", NO_AGENT},
    {"linux.intelRdt", "csbx does not manage resctrl"},
    {"linux.netDevices", "csbx moves no interface"},
};

int host_check_undecoded(const struct oci_config *config, const char *source, struct error *error)
{
    const struct oci_strings *names = &config->undecoded;
    for (size_t at = 0; at < names->count; at++)
        for (size_t i = 0; i < ARRAY_SIZE(indispensable); i++)
            if (!strcmp(names->items[at], indispensable[i].name))
                return error_set(error, EOPNOTSUPP, "%s: %s: not supported (%s); remove it to run without it",
                                 source, indispensable[i].name, indispensable[i].reason);
    for (size_t at = 0; at < names->count; at++)
        log_warning("%s: %s: not supported, and ignored", source, names->items[at]);
    return 0;
}

static int check_descriptor_limit(struct error *error)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_max >= GUEST_FD_LIMIT)
        return 0;
    return error_set(
        error, EMFILE,
        "the hard limit on open files is %d, and csbx needs %d or more: raise it with `ulimit -Hn` "
        "as root, or with a service's LimitNOFILE=",
        (int)limit.rlim_max, GUEST_FD_LIMIT);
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
    return check_descriptor_limit(error) ?: host_check_undecoded(config, "config.json", error);
}
