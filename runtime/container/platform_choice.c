#include "runtime/container/platform_choice.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/seccomp.h"
#include "runtime/check/notify_probe.h"
#include "runtime/container/state.h"

/* The probe is slow, so its result is kept for as long as the same kernel runs. */
static enum notify_support try_notify_once(const struct utsname *host)
{
    if (state_check_root(state_default_root(), true, &(struct error){0}))
        return probe_notify_support(true, true);
    char path[PATH_MAX], wanted[sizeof(*host)], stored[sizeof(wanted) + 1];
    snprintf(path, sizeof(path), "%s/@notify-trial", state_default_root());
    int length = snprintf(wanted, sizeof(wanted), "1\n%s %s\n", host->release, host->version);
    if (fd_read_text(AT_FDCWD, path, stored, sizeof(stored)) == length + 1 &&
        !strncmp(stored, wanted, (size_t)length))
        return stored[length] == 'y' ? NOTIFY_WORKS : NOTIFY_LOSES_RESULTS;

    enum notify_support support = probe_notify_support(true, true);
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
    if (prctl(PR_GET_SECCOMP) && probe_notify_support(true, false) == NOTIFY_UNAVAILABLE)
        return NOTIFY_UNAVAILABLE;
    /* Linux 6.18 loses no results. Older kernels may have the fix as a backport. */
    if (sscanf(host.release, "%d.%d", &major, &minor) == 2 && major * 1000 + minor >= 6018)
        return NOTIFY_WORKS;
    return try_notify_once(&host);
}

int platform_choice_settle(enum platform_choice choice, bool *notify, struct error *error)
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
