#include "sentry/kernel/failure.h"

#include <string.h>

#include "base/log.h"

/* A guest can bring some of these failures about at will, and must not fill the log by them. */
#define MAX_REPORTS 100

void failure_report(const struct task *task, const char *cause, int err)
{
    static int reports;
    if (reports == MAX_REPORTS)
        return;
    log_error("killed process %d (%s): %s%s%s", task->process->pid, task->name, cause, err ? ": " : "",
              err ? strerror(-err) : "");
    if (++reports == MAX_REPORTS)
        log_error("further processes that csbx has to kill are not reported");
}

void failure_kill(const struct task *task, const char *cause, int err)
{
    failure_report(task, cause, err);
    kill(task->process->host_pid, SIGKILL);
}
