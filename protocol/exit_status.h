/* Exit statuses that are not a workload's own. */
#pragma once

#include <signal.h>
#include <sys/wait.h>

/* A timeout has stopped the workload, as timeout(1) says it. */
#define EXIT_TIMEOUT 124
/* The sandbox itself has died, which ends the workload too. */
#define EXIT_SANDBOX_FAILED 125
/* Plus the number of the signal that ended a process. */
#define EXIT_SIGNAL_BASE 128
#define EXIT_KILLED (EXIT_SIGNAL_BASE + SIGKILL)

/* What a shell would report for this result of wait(). */
static inline int exit_status_of(int wait_status)
{
    return WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : EXIT_SIGNAL_BASE + WTERMSIG(wait_status);
}

/* For a process whose output was lost. Callers take SIGPIPE to mean only that a reader had enough. */
static inline int exit_status_after_loss(int status)
{
    return !status || status == EXIT_SIGNAL_BASE + SIGPIPE ? EXIT_SANDBOX_FAILED : status;
}
