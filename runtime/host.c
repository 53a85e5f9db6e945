#include "runtime/host.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "runtime/state.h"
#include "sentry/platform/platform.h"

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

/* The trial is slow, so its result is kept for as long as the same kernel runs. */
static enum notify_support try_notify_once(const struct utsname *host)
{
    char path[PATH_MAX], wanted[sizeof(*host)], stored[sizeof(wanted) + 1];
    snprintf(path, sizeof(path), "%s/@notify-trial", state_default_root());
    int length = snprintf(wanted, sizeof(wanted), "1\n%s %s\n", host->release, host->version);
    if (fd_read_text(AT_FDCWD, path, stored, sizeof(stored)) == length + 1 &&
        !strncmp(stored, wanted, (size_t)length))
        return stored[length] == 'y' ? NOTIFY_WORKS : NOTIFY_LOSES_RESULTS;

    enum notify_support support = platform_try_notify(true, true);
    mkdir(state_default_root(), 0700);
    AUTO_CLOSE int fd = support == NOTIFY_UNAVAILABLE || support == NOTIFY_UNDECIDED
                            ? -1
                            : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd >= 0)
        dprintf(fd, "%s%c", wanted, support == NOTIFY_WORKS ? 'y' : 'n');
    return support;
}

static enum notify_support find_notify_support(void)
{
    struct utsname host = {0};
    int major = 0, minor = 0;
    uname(&host);
    /* A filter that is already on this process may have the one listener that there can be. */
    if (prctl(PR_GET_SECCOMP) && platform_try_notify(true, false) == NOTIFY_UNAVAILABLE)
        return NOTIFY_UNAVAILABLE;
    /* Linux 6.18 loses no results. Older kernels may have the fix as a backport. */
    if (sscanf(host.release, "%d.%d", &major, &minor) == 2 && major * 1000 + minor >= 6018)
        return NOTIFY_WORKS;
    return try_notify_once(&host);
}

int host_choose_platform(enum platform_choice choice, bool *notify, struct error *error)
{
    static const char *const reasons[] = {
        [NOTIFY_UNAVAILABLE] = "seccomp notification is taken, or the kernel is older than Linux 5.19",
        [NOTIFY_LOSES_RESULTS] =
            "this kernel can lose the reply to a seccomp notification (it lacks commit cce436aafc2a)",
        [NOTIFY_UNDECIDED] =
            "a trial could not tell whether this kernel loses replies to seccomp notifications",
    };
    *notify = false;
    if (choice == PLATFORM_PTRACE)
        return 0;
    enum notify_support support = find_notify_support();
    *notify = support == NOTIFY_WORKS || choice == PLATFORM_SECCOMP;
    if (*notify && support == NOTIFY_UNAVAILABLE)
        return error_set(error, EOPNOTSUPP, "--platform=seccomp: %s; use --platform=ptrace",
                         reasons[support]);
    if (*notify && support == NOTIFY_LOSES_RESULTS)
        log_warning("--platform=seccomp: %s", reasons[support]);
    if (!*notify)
        log_debug("using the ptrace platform: %s", reasons[support]);
    return 0;
}
