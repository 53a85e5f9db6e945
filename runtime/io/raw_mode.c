#include "runtime/io/raw_mode.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"

static _Noreturn void watch(int lifeline, const struct termios *original, const struct termios *raw)
{
    /* In a session of its own it is out of reach of job control, and of signals to the user's job. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    int keep[] = {STDIN_FILENO, lifeline};
    if (fd_close_others(keep, ARRAY_SIZE(keep)))
        _exit(1);

    char byte;
    struct termios now;
    /* The user's shell may have been quicker to notice, and then its settings stay. */
    if (!TEMP_FAILURE_RETRY(read(lifeline, &byte, 1)) && !tcgetattr(STDIN_FILENO, &now) &&
        now.c_lflag == raw->c_lflag && now.c_oflag == raw->c_oflag)
        tcsetattr(STDIN_FILENO, TCSANOW, original);
    _exit(0);
}

int raw_mode_enter(struct raw_mode *mode)
{
    *mode = (struct raw_mode){.lifeline = -1};
    if (tcgetattr(STDIN_FILENO, &mode->original))
        return 0;
    struct termios raw = mode->original;
    cfmakeraw(&raw);

    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    AUTO_CLOSE int theirs = ends[0], ours = ends[1];
    mode->watcher = fork();
    if (mode->watcher < 0)
        return -errno;
    if (!mode->watcher)
        watch(theirs, &mode->original, &raw);
    mode->lifeline = fd_take(&ours);
    mode->active = true;

    int err = (int)errno_result(tcsetattr(STDIN_FILENO, TCSANOW, &raw));
    if (err)
        raw_mode_leave(mode);
    return err;
}

void raw_mode_leave(struct raw_mode *mode)
{
    if (!mode->active)
        return;
    mode->active = false;
    tcsetattr(STDIN_FILENO, TCSANOW, &mode->original);
    fd_close(&mode->lifeline);
    TEMP_FAILURE_RETRY(waitpid(mode->watcher, NULL, 0));
}
