/*
 * Guessing from their calls which threads run in parallel, and so where each should wake up (placement.c).
 * Linux's wake_affine() makes the same choice.
 *
 * Sequential work (a script, a request and its answer) is fastest on one processor, with the sentry. Work
 * that overlaps must not be drawn together there. The sentry does not see a thread wait in the host, so these
 * are guesses, and a wrong one costs one wake-up.
 */
#include "base/loop.h"
#include "sentry/platform/fastpath.h"
#include "sentry/platform/internal.h"

/* For this long after two threads were seen to run at once, they are expected to again. */
#define OVERLAP_LASTS (10 * MILLISECOND)
/* A process that has run for this long is not about to exec or exit. */
#define FOLLOW_FOR (3 * MILLISECOND)
/* For one that makes no call. A nearer timer than the next tick would cost the host time at each sleep. */
#define FOLLOW_AT_MOST (10 * MILLISECOND)
/* A thread that waits again within so many calls is taking turns with another. */
#define CALLS_IN_A_TURN 2
/* Threads that share a processor may have no other to go to, so they are not separated more often than this.
 */
#define SEPARATE_EVERY MILLISECOND

static struct {
    const struct thread *thread; /* the last to be resumed, unless it has waited or ended since */
    const struct thread *parent; /* that has just made it, and is expected to wait for it */
    int processor;
    int64_t overlap_until, follow_until, separated;
} latest;

static void stop_following(struct timer *unused)
{
    platform_regain_processors();
}

static struct timer follow_limit = {.expire = stop_following};

void platform_regain_processors(void)
{
    latest.follow_until = 0;
    loop_disarm(&follow_limit);
    placement_restore_all();
    placement_pin_sentry(false);
}

bool scheduling_hints_is_followed(const struct thread *thread)
{
    return latest.follow_until && (thread == latest.thread || thread == latest.parent);
}

void scheduling_hints_arrived(struct thread *thread)
{
    bool overlaps =
        latest.thread && thread != latest.thread && thread != latest.parent && !latest.thread->takes_turns;
    if (thread->calls_in_turn <= CALLS_IN_A_TURN + 1)
        thread->calls_in_turn++;
    if (!overlaps && !latest.follow_until)
        return;
    int64_t now = clock_now();
    if (overlaps)
        latest.overlap_until = now + OVERLAP_LASTS;
    if (overlaps || now > latest.follow_until)
        platform_regain_processors();
}

void scheduling_hints_polled(const struct thread *thread)
{
    if (thread != latest.thread)
        latest.overlap_until = clock_now() + OVERLAP_LASTS;
}

void scheduling_hints_waits(struct thread *thread)
{
    thread->takes_turns = thread->calls_in_turn <= CALLS_IN_A_TURN + 1;
    thread->calls_in_turn = 0;
    if (latest.thread == thread)
        latest.thread = NULL;
    placement_restore(thread);
}

void scheduling_hints_ended(const struct thread *thread)
{
    if (latest.parent == thread)
        latest.parent = NULL;
    if (latest.thread != thread)
        return;
    /* The parent that has waited for it runs next. */
    latest.thread = latest.follow_until ? latest.parent : NULL;
    latest.parent = NULL;
    if (!latest.thread)
        platform_regain_processors();
}

/*
 * Where to wake a thread while another runs on this processor. The host would often queue it here, behind the
 * other, though its own processor has just become idle.
 */
static enum place place_beside_other(const struct thread *thread, int here)
{
    int64_t now = clock_now();
    if (fast_called_from_elsewhere(thread, here))
        return PLACE_ELSEWHERE;
    if (now - latest.separated < SEPARATE_EVERY)
        return PLACE_ANYWHERE;
    latest.separated = now;
    return PLACE_ELSEWHERE;
}

enum place scheduling_hints_release(const struct thread *thread)
{
    int here = sched_getcpu();
    if (thread == latest.parent)
        return PLACE_HERE;
    if (latest.thread && latest.thread != thread && latest.processor == here && !latest.thread->takes_turns)
        return place_beside_other(thread, here);
    if (latest.thread != thread) {
        latest.parent = NULL;
        latest.thread = thread;
        placement_restore_all();
    }
    latest.processor = here;
    return PLACE_HERE;
}

bool scheduling_hints_follow(void)
{
    int64_t now = clock_now();
    if (now < latest.overlap_until)
        return false;
    latest.follow_until = now + FOLLOW_FOR;
    loop_arm(&follow_limit, now + FOLLOW_AT_MOST);
    placement_pin_sentry(true);
    return true;
}

void scheduling_hints_forked(const struct thread *parent, const struct thread *child)
{
    latest.parent = parent;
    latest.thread = child;
    placement_restore_all();
}
