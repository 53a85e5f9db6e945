/* What a tracer makes the sentry hold. */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "reach.h"

/* The children are reaped at once, so the limit on pids does not count them. Their exits stay uncollected. */
KIND(exited_tracees)
{
    siginfo_t info;
    signal(SIGCHLD, SIG_IGN);
    pid_t child = fork();
    if (child <= 0)
        return child ? -1 : pause();
    int err = ptrace(PTRACE_SEIZE, child, 0, 0) ? errno : 0;
    kill(child, SIGKILL);
    errno = err;
    return err ? -1 : waitid(P_PID, (id_t)child, &info, WEXITED | WNOWAIT);
}
