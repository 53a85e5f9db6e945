/*
 * Choosing the processor on which a thread wakes up. The host would pick an idle one, and waking that can
 * take longer than all else that a call involves; or it would pick the sentry's, when that is about to spin.
 *
 * The thread's affinity is narrowed for the moment of the wake-up. Guests learn theirs only from the sentry,
 * which is also asked before any of them is copied by a fork, so they never see it.
 */
#include <string.h>

#include "base/fd.h"
#include "sentry/platform/internal.h"

/* What the sandbox may use; and whether that is all that its cpuset allows, now and after any change to it.
 */
static cpu_set_t everywhere;
static bool follows_cpuset;

void placement_init(void)
{
    cpu_set_t given, widest;
    memset(&everywhere, 0xff, sizeof(everywhere));
    if (sched_getaffinity(0, sizeof(given), &given) || sched_setaffinity(0, sizeof(everywhere), &everywhere))
        return;
    follows_cpuset = !sched_getaffinity(0, sizeof(widest), &widest) && CPU_EQUAL(&given, &widest);
    if (!follows_cpuset)
        sched_setaffinity(0, sizeof(given), &given);
}

struct placement placement_begin(const struct thread *thread, enum place place)
{
    struct placement placement = {0};
    int here = sched_getcpu();
    if (place == PLACE_ANYWHERE || here < 0 || here >= CPU_SETSIZE ||
        sched_getaffinity(thread->host_tid, sizeof(placement.own), &placement.own) ||
        !CPU_ISSET(here, &placement.own) || CPU_COUNT(&placement.own) == 1)
        return placement;
    cpu_set_t narrow = place == PLACE_HERE ? (cpu_set_t){0} : placement.own;
    if (place == PLACE_HERE)
        CPU_SET(here, &narrow);
    else
        CPU_CLR(here, &narrow);
    if (sched_setaffinity(thread->host_tid, sizeof(narrow), &narrow))
        return placement;
    placement.tid = thread->host_tid;
    if (follows_cpuset && !thread->has_own_affinity)
        placement.own = everywhere;
    return placement;
}

void placement_end(const struct placement *placement)
{
    if (placement->tid)
        sched_setaffinity(placement->tid, sizeof(placement->own), &placement->own);
}

int thread_set_affinity(struct thread *thread, const cpu_set_t *processors)
{
    int err = (int)errno_result(sched_setaffinity(thread->host_tid, sizeof(*processors), processors));
    thread->has_own_affinity |= !err;
    return err;
}
