/*
 * Choosing the processor on which a thread wakes up. The host would pick an idle one, and waking that can
 * take longer than all else that a call involves; or it would pick the sentry's, when that is about to spin.
 *
 * The thread's affinity is narrowed for the moment of the wake-up, or for as long as the sentry follows it
 * (scheduling_hints.c). Guests learn theirs only from the sentry, which undoes that first.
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
static struct list narrowed_threads = LIST_INIT(narrowed_threads);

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

static bool is_narrowed(const struct thread *thread)
{
    return !list_empty(&thread->narrowed_link);
}

/* A thread that is cloning stays as it is, or nobody would know what its child has inherited. */
static void widen(struct thread *thread)
{
    if (!is_narrowed(thread) || thread->cloning)
        return;
    if (thread->state != THREAD_LOST)
        sched_setaffinity(thread->host_tid, sizeof(thread->own_processors), &thread->own_processors);
    list_remove(&thread->narrowed_link);
}

void placement_narrow(struct thread *thread, enum place place)
{
    if (place == PLACE_ELSEWHERE && thread->is_placed_here)
        widen(thread);
    if (place == PLACE_ANYWHERE || is_narrowed(thread) ||
        !narrow(thread->host_tid, place, thread->has_own_affinity, &thread->own_processors))
        return;
    thread->is_placed_here = place == PLACE_HERE;
    list_append(&narrowed_threads, &thread->narrowed_link);
}

void placement_restore(struct thread *thread)
{
    if (is_narrowed(thread) && !(thread->is_placed_here && scheduling_hints_is_followed(thread)))
        widen(thread);
}

void placement_restore_all(void)
{
    list_for_each_safe (thread, &narrowed_threads, struct thread, narrowed_link)
        placement_restore(thread);
}

void placement_inherit(struct thread *child, const struct thread *parent)
{
    child->has_own_affinity = parent->has_own_affinity;
    child->is_placed_here = parent->is_placed_here;
    child->own_processors = parent->own_processors;
    if (is_narrowed(parent))
        list_append(&narrowed_threads, &child->narrowed_link);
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
    widen(thread);
    int err = (int)errno_result(sched_setaffinity(thread->host_tid, sizeof(*processors), processors));
    thread->has_own_affinity |= !err;
    /* Only a thread that is cloning is still narrowed. */
    if (!err)
        thread->own_processors = *processors;
    return err;
}
