#include "runtime/container/namespaces/priorities.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ioprio.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "protocol/oom_score.h"

#define OOM_SCORE_FILE "/proc/self/oom_score_adj"

/* Lowering it can take CAP_SYS_RESOURCE. Without that the container is only killed sooner, so it runs. */
static void apply_oom_score(const struct oci_process *process)
{
    char text[16];
    int inherited =
        fd_read_text(AT_FDCWD, OOM_SCORE_FILE, text, sizeof(text)) > 0 ? (int)strtol(text, NULL, 10) : 0;
    int asked = process->oom_score_given ? process->oom_score_adjustment : inherited;
    int own = oom_score_for_runtime(asked);
    snprintf(text, sizeof(text), "%d", own);
    int err = own == inherited ? 0 : fd_write_text(AT_FDCWD, OOM_SCORE_FILE, text);
    if (err)
        log_debug("process.oomScoreAdj: csbx's own score stays at %d: %s", inherited, strerror(-err));
    oom_scores = (struct oom_scores){.container = asked, .runtime = err ? inherited : own};
}

int priorities_apply(const struct oci_process *process, struct error *error)
{
    const struct oci_scheduling *wanted = &process->scheduling;
    if (wanted->policy_given && (sched_setscheduler(0, wanted->policy, &(struct sched_param){0}) ||
                                 setpriority(PRIO_PROCESS, 0, wanted->nice)))
        return error_field_system(error, errno, "process.scheduler", NULL);
    if (wanted->io_priority && syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, wanted->io_priority))
        return error_field_system(error, errno, "process.ioPriority", NULL);
    apply_oom_score(process);
    return 0;
}
