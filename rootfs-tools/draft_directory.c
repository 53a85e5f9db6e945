#include "rootfs-tools/draft_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/directory.h"
#include "base/fd.h"
#include "base/log.h"
#include "rootfs-tools/progress.h"

static int fill_draft(const char *path, draft_filler *fill, void *context, struct error *error)
{
    AUTO_CLOSE int directory = directory_open(AT_FDCWD, path);
    /* The directory above must not hand its group or its access list down to the files. */
    if (directory < 0 || fchmod(directory, S_IRWXU))
        return error_system(error, errno, "%s", path);
    fremovexattr(directory, "system.posix_acl_default");
    return fill(directory, path, context, error);
}

/* Blocks the child's signal, and those that ask this process to end unless it ignores them. */
static sigset_t block_signals(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
        struct sigaction action;
        if (!sigaction(endings[i], NULL, &action) && action.sa_handler != SIG_IGN)
            sigaddset(&set, endings[i]);
    }
    sigprocmask(SIG_BLOCK, &set, NULL);
    return set;
}

/* Returns its wait status. A signal that cut it short is pending again afterwards. */
static int wait_for(pid_t child, const sigset_t *signals)
{
    int status = 0;
    while (!waitpid(child, &status, WNOHANG)) {
        int received = sigwaitinfo(signals, NULL);
        if (received < 0 || received == SIGCHLD)
            continue;
        kill(child, SIGKILL);
        waitpid(child, &status, 0);
        raise(received);
        break;
    }
    return status;
}

static int run_child(const char *path, const sigset_t *signals, draft_filler *fill, void *context,
                     struct error *error)
{
    pid_t child = fork();
    if (child < 0)
        return error_system(error, errno, "cannot start a process");
    if (!child) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        signal(SIGXFSZ, SIG_IGN);
        int err = fill_draft(path, fill, context, error);
        if (err)
            log_error("%s", error->text);
        _exit(err != 0);
    }
    int status = wait_for(child, signals);
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    progress_clear();
    return error_set(error, EINTR, "the unpacking was ended by a signal: %s", strsignal(WTERMSIG(status)));
}

static int refuse_existing(const char *target, struct error *error)
{
    return error_set(error, EEXIST, "%s exists already; remove it, or name a new folder", target);
}

static int publish(const char *draft, const char *target, struct error *error)
{
    if (!renameat2(AT_FDCWD, draft, AT_FDCWD, target, RENAME_NOREPLACE))
        return 0;
    /* Some file systems lack the flag. Without it, only an empty directory can be replaced. */
    if (errno == EINVAL && !rename(draft, target))
        return 0;
    return errno == EEXIST ? refuse_existing(target, error) : error_system(error, errno, "%s", target);
}

int draft_directory_make(const char *target, draft_filler *fill, void *context, struct error *error)
{
    char copy[PATH_MAX], draft[PATH_MAX + 32];
    struct stat status;
    if (!lstat(target, &status))
        return refuse_existing(target, error);
    if (errno != ENOENT || !*target)
        return error_system(error, errno, "%s", target);
    snprintf(copy, sizeof(copy), "%s", target);
    snprintf(draft, sizeof(draft), "%s/.csbx-rootfs-XXXXXX", dirname(copy));

    sigset_t signals = block_signals();
    if (!mkdtemp(draft))
        return error_system(error, errno, "cannot make %s", target);
    int result = run_child(draft, &signals, fill, context, error);
    if (!result)
        result = publish(draft, target, error);
    int err = result ? directory_remove(AT_FDCWD, draft) : 0;
    if (err)
        log_warning("cannot remove %s: %s", draft, strerror(-err));
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    return result;
}
