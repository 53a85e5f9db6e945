/*
 * Polling slots, and deciding when the sentry spins: the same trade as Linux's NAPI busy polling.
 *
 * As a rule the sentry sleeps, a call wakes it on the caller's processor, and the reply hands that processor
 * back. While it is awake it also serves the slots of threads that run elsewhere. When calls come densely it
 * stays awake on a processor of its own for a moment after each, and then no call needs the host at all.
 */
#include <sched.h>

#include "base/loop.h"
#include "sentry/arch/cycles.h"
#include "sentry/fastpath/space.h"
#include "sentry/platform/internal.h"

#define MAX_WATCHED 16
#define FORGET_AFTER (100 * MILLISECOND)

/*
 * How long the sentry waits for another call. With no processor to spare, about what going to sleep and being
 * woken would cost.
 */
#define SPARE_TIMEOUT (60 * MICROSECOND)
#define SHORT_TIMEOUT (15 * MICROSECOND)
/* For the first call, from a thread that has to wake up on another processor. */
#define START_TIMEOUT (200 * MICROSECOND)
/* The longest that the event loop's other sources wait: when no call comes, and when calls keep coming. */
#define MAX_IDLE_TURN (3 * MICROSECOND)
#define MAX_BUSY_TURN (30 * MICROSECOND)

/*
 * While threads run in parallel, the one on the sentry's processor is likely to wake the sentry again within
 * this time. A thread elsewhere spins until then: its notification would not bring the sentry to its own
 * processor, but preempt the other thread.
 */
#define EXPECTED_WAKE_UP (100 * MICROSECOND)
#define AWAKE UINT64_MAX

/* Dense calls in a row before spinning is tried. A try that is not worthwhile doubles the number. */
#define MIN_STREAK 16
#define MAX_STREAK 4096
#define WORTHWHILE_CALLS 32
#define MAX_COLLISIONS 4

static struct slot_record *watched[MAX_WATCHED];

static struct {
    /* The values last published to the watched slots. */
    uint32_t listener;
    uint64_t listens_until;

    bool notified;      /* a stub has notified since the last poller_turn() */
    int64_t idle_since; /* the end of the latest call */
    int64_t usual_gap;
    int streak, streak_needed;

    bool spinning;
    int64_t timeout, spin_deadline;
    int served, collisions;
} poller = {.streak_needed = MIN_STREAK};

static void publish_to(struct slot_record *slot)
{
    __atomic_store_n(&slot->shared->listener, poller.listener, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->shared->listens_until, poller.listens_until, __ATOMIC_RELAXED);
}

static void publish(uint64_t until)
{
    uint32_t listener = (uint32_t)sched_getcpu() + 1;
    if (listener == poller.listener && until == poller.listens_until)
        return;
    poller.listener = listener;
    poller.listens_until = until;
    for (size_t i = 0; i < MAX_WATCHED; i++)
        if (watched[i])
            publish_to(watched[i]);
}

void poller_forget(struct slot_record *slot)
{
    for (size_t i = 0; i < MAX_WATCHED; i++)
        if (watched[i] == slot)
            watched[i] = NULL;
    slot->shared->listener = 0;
}

static void add_watched(struct slot_record *slot)
{
    struct slot_record **place = watched;
    for (struct slot_record **other = watched; other < watched + MAX_WATCHED; other++) {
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
    publish_to(slot);
}

static void stop_spinning(void)
{
    if (!poller.spinning)
        return;
    poller.streak_needed =
        poller.served >= WORTHWHILE_CALLS ? MIN_STREAK : MIN(2 * poller.streak_needed, MAX_STREAK);
    poller.spinning = false;
    poller.streak = 0;
}

static bool serve_watched(const struct slot_record *except)
{
    bool any = false;
    for (size_t i = 0; i < MAX_WATCHED; i++) {
        struct slot_record *slot = watched[i];
        if (!slot || slot == except || !slot_serve(slot))
            continue;
        slot->last_used = poller.idle_since;
        poller.served++;
        scheduling_hints_polled(slot->thread);
        any = true;
        loop_run_jobs();
    }
    return any;
}

static int64_t note_gap(int64_t end)
{
    int64_t gap = MIN(end - poller.idle_since, 4 * SPARE_TIMEOUT);
    poller.usual_gap += (gap - poller.usual_gap) / 8;
    return gap;
}

/* If calls are further apart, spinning spends several times the processor time that it saves. */
static bool is_worth_spinning(int64_t timeout)
{
    return poller.usual_gap <= timeout / 2;
}

void poller_watch(struct slot_record *slot)
{
    slot->last_used = clock_now();
    add_watched(slot);
    poller.notified = true;
    poller.streak = note_gap(slot->last_used) < SPARE_TIMEOUT ? poller.streak + 1 : 0;
    publish(AWAKE);
    /*
     * A thread that calls from the processor that the sentry spins on is moved elsewhere. If such threads
     * keep coming back, they have nowhere else to run.
     */
    if (poller.spinning && slot->shared->processor + 1 == poller.listener &&
        ++poller.collisions > MAX_COLLISIONS + poller.served / WORTHWHILE_CALLS)
        stop_spinning();
    /* Threads elsewhere come first: the reply to this one may cost the sentry its processor. */
    if (!poller.spinning)
        serve_watched(slot);
}

static void consider_spinning(void)
{
    if (poller.spinning || poller.streak < poller.streak_needed || !is_worth_spinning(SPARE_TIMEOUT))
        return;
    enum processor_supply supply = platform.callbacks->processor_supply(scheduling_hints_overlaps());
    poller.streak = 0;
    poller.timeout = supply == PROCESSORS_SPARE ? SPARE_TIMEOUT : SHORT_TIMEOUT;
    if (supply == PROCESSORS_LIMITED || !is_worth_spinning(poller.timeout))
        return;
    poller.spinning = true;
    poller.served = poller.collisions = 0;
    poller.spin_deadline = clock_now() + START_TIMEOUT;
}

static void publish_sleep(void)
{
    publish(scheduling_hints_overlaps() ? cycles_read() + cycles_in(EXPECTED_WAKE_UP) : 0);
}

bool poller_wants_processor(const struct thread *thread)
{
    if (thread->fast.slot)
        consider_spinning();
    if (!poller.spinning && poller.listens_until == AWAKE)
        publish_sleep();
    return poller.spinning;
}

bool poller_is_spinning(void)
{
    return poller.spinning;
}

bool poller_turn(void)
{
    if (!poller.notified && !poller.spinning)
        return false;
    int64_t start = clock_now(), now = start;
    if (poller.notified)
        poller.idle_since = now;
    poller.notified = false;
    if (poller.spinning)
        publish(AWAKE);
    while (poller.spinning && now < poller.spin_deadline) {
        bool served = serve_watched(NULL);
        if (served)
            note_gap(now);
        now = clock_now();
        if (served) {
            poller.idle_since = now;
            poller.spin_deadline =
                is_worth_spinning(SPARE_TIMEOUT) ? MAX(poller.spin_deadline, now + poller.timeout) : now;
        }
        if (now - MAX(start, poller.idle_since) > MAX_IDLE_TURN || now - start > MAX_BUSY_TURN)
            return true;
    }
    stop_spinning();
    publish_sleep();
    serve_watched(NULL);
    return poller.spinning;
}
