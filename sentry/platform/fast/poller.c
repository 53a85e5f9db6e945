/*
 * Watching slots, and deciding where threads run.
 *
 * As a rule the sentry sleeps, a call wakes it on the caller's processor, and the reply hands that processor
 * back. While it is awake it also serves the slots of threads that run elsewhere. When calls come densely it
 * stays awake on a processor of its own for a moment after each, and then no call needs the host at all.
 */
#include <sched.h>

#include "base/loop.h"
#include "sentry/platform/fast/space.h"
#include "sentry/platform/internal.h"

#define MOST_WATCHED 16
#define FORGET_AFTER (100 * MILLISECOND)

/*
 * How long the sentry waits for another call. With no processor to spare, about what going to sleep and being
 * woken would cost.
 */
#define SPARE_PATIENCE (60 * MICROSECOND)
#define SHORT_PATIENCE (15 * MICROSECOND)
/* For the first call, from a thread that has to wake up on another processor. */
#define START_PATIENCE (200 * MICROSECOND)
/* The longest that the loop's other sources wait. */
#define LOOK_AROUND_AFTER (3 * MICROSECOND)
#define LOOK_AROUND_AT_LEAST (30 * MICROSECOND)

/* Dense calls in a row before spinning is tried. A try that serves fewer than it is worth doubles the number.
 */
#define LEAST_STREAK 16
#define MOST_STREAK 4096
#define WORTHWHILE_CALLS 32

static struct slot_record *watched[MOST_WATCHED];

static struct {
    uint32_t listener;  /* what the watched slots say */
    int64_t idle_since; /* the end of the latest call */
    int64_t usual_gap;
    int streak, streak_needed;

    bool spinning;
    int64_t patience, give_up_at;
    int served;
} poller = {.streak_needed = LEAST_STREAK};

static void announce(uint32_t listener)
{
    if (listener == poller.listener)
        return;
    poller.listener = listener;
    for (size_t i = 0; i < MOST_WATCHED; i++)
        if (watched[i])
            __atomic_store_n(&watched[i]->shared->listener, listener, __ATOMIC_RELAXED);
}

void poller_forget(struct slot_record *slot)
{
    for (size_t i = 0; i < MOST_WATCHED; i++)
        if (watched[i] == slot)
            watched[i] = NULL;
    slot->shared->listener = 0;
}

static void add_watched(struct slot_record *slot)
{
    struct slot_record **place = watched;
    for (struct slot_record **other = watched; other < watched + MOST_WATCHED; other++) {
        if (*other == slot)
            return;
        if (*other && slot->last_used - (*other)->last_used > FORGET_AFTER)
            poller_forget(*other);
        if (*place && (!*other || (*other)->last_used < (*place)->last_used))
            place = other;
    }
    if (*place)
        poller_forget(*place);
    *place = slot;
    slot->shared->listener = poller.listener;
}

static void stop_spinning(void)
{
    if (!poller.spinning)
        return;
    poller.streak_needed =
        poller.served >= WORTHWHILE_CALLS ? LEAST_STREAK : MIN(2 * poller.streak_needed, MOST_STREAK);
    poller.spinning = false;
    poller.streak = 0;
}

void poller_watch(struct slot_record *slot)
{
    slot->last_used = clock_now();
    add_watched(slot);
    int64_t gap = MIN(slot->last_used - poller.idle_since, 4 * SPARE_PATIENCE);
    poller.usual_gap += (gap - poller.usual_gap) / 8;
    poller.streak = gap < SPARE_PATIENCE ? poller.streak + 1 : 0;
    announce((uint32_t)sched_getcpu() + 1);
    if (poller.spinning && slot->shared->processor + 1 == poller.listener)
        stop_spinning();
}

static void consider_spinning(void)
{
    if (poller.spinning || poller.streak < poller.streak_needed)
        return;
    enum processor_supply supply = platform.hooks->processor_supply();
    poller.streak = 0;
    if (supply == PROCESSORS_RATIONED || (supply == PROCESSORS_BUSY && poller.usual_gap > SHORT_PATIENCE / 2))
        return;
    poller.spinning = true;
    poller.served = 0;
    poller.patience = supply == PROCESSORS_SPARE ? SPARE_PATIENCE : SHORT_PATIENCE;
    poller.give_up_at = clock_now() + START_PATIENCE;
}

bool poller_wants_processor(const struct thread *thread)
{
    if (thread->fast.slot)
        consider_spinning();
    return poller.spinning;
}

static bool serve_watched(void)
{
    bool any = false;
    for (size_t i = 0; i < MOST_WATCHED; i++) {
        struct slot_record *slot = watched[i];
        if (!slot || !slot_serve(slot))
            continue;
        slot->last_used = poller.idle_since;
        poller.served++;
        any = true;
        loop_run_jobs();
    }
    return any;
}

bool poller_turn(void)
{
    if (!poller.listener)
        return false;
    int64_t start = clock_now(), now = start;
    poller.idle_since = now;
    if (poller.spinning)
        announce((uint32_t)sched_getcpu() + 1);
    while (poller.spinning && now < poller.give_up_at) {
        bool served = serve_watched();
        now = clock_now();
        if (served) {
            poller.idle_since = now;
            poller.give_up_at = MAX(poller.give_up_at, now + poller.patience);
        }
        if (now - poller.idle_since > LOOK_AROUND_AFTER || now - start > LOOK_AROUND_AT_LEAST)
            return true;
    }
    stop_spinning();
    announce(0);
    serve_watched();
    return false;
}
