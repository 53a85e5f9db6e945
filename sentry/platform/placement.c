/*
 * Choosing the processor on which a thread wakes up. The host would pick an idle one, and waking that can
 * take longer than all else that a call involves; or it would pick the sentry's, when that is about to spin.
 *
 * The thread's affinity is narrowed for the moment of the wake-up. Guests learn theirs only from the sentry,
 * which undoes that at a thread's next call. Until then another thread that asks about it can see it.
 */
#include <string.h>

#include "base/fd.h"
#include "sentry/platform/internal.h"

/*
 * A mask of all processors; and whether the sandbox may use all that its cpuset allows, now and after any
 * change to it.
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

/* Returns whether it changed anything, and then in `own` what to put back. */
static bool narrow(pid_t tid, enum place place, bool has_own, cpu_set_t *own)
{
    int here = sched_getcpu();
    if (here < 0 || here >= CPU_SETSIZE || sched_getaffinity(tid, sizeof(*own), own) ||
        !CPU_ISSET(here, own) || CPU_COUNT(own) == 1)
        return false;
    cpu_set_t chosen = place == PLACE_HERE ? (cpu_set_t){0} : *own;
    if (place == PLACE_HERE)
        CPU_SET(here, &chosen);
    else
        CPU_CLR(here, &chosen);
    if (follows_cpuset && !has_own)
        *own = everywhere;
    return !sched_setaffinity(tid, sizeof(chosen), &chosen);
}

void placement_narrow(struct thread *thread, enum place place)
{
    if (place != PLACE_ANYWHERE && !thread->narrowed)
        thread->narrowed = narrow(thread->host_tid, place, thread->has_own_affinity, &thread->own_processors);
}

void placement_restore(struct thread *thread)
{
    if (thread->narrowed)
        sched_setaffinity(thread->host_tid, sizeof(thread->own_processors), &thread->own_processors);
    thread->narrowed = false;
}

void placement_inherit(struct thread *child, const struct thread *parent)
{
    child->has_own_affinity = parent->has_own_affinity;
    child->narrowed = parent->narrowed;
    child->own_processors = parent->own_processors;
}

bool placement_pin_sentry(bool wanted)
{
    static cpu_set_t own;
    static bool pinned, narrowed;
    bool before = pinned;
    if (wanted && !pinned)
        narrowed = narrow(0, PLACE_HERE, false, &own);
    else if (pinned && !wanted && narrowed)
        sched_setaffinity(0, sizeof(own), &own);
    pinned = wanted;
    return before;
}

int thread_set_affinity(struct thread *thread, const cpu_set_t *processors)
{
    placement_restore(thread);
    int err = (int)errno_result(sched_setaffinity(thread->host_tid, sizeof(*processors), processors));
    thread->has_own_affinity |= !err;
    return err;
}

void platform_regain_processors(void)
{
    placement_pin_sentry(false);
}
