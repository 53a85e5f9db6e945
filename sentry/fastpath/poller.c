/*
 * Polling slots, and deciding when: the same trade as Linux's NAPI busy polling.
 *
 * As a rule the sentry sleeps, a call wakes it on the caller's processor, and the reply hands that processor
 * back. When calls come densely it stays runnable and polls the busy threads' slots, and no call needs a
 * notification. It shares the caller's processor, and each side hands that over with sched_yield(), which
 * costs half as much as sleeping and being woken. With a processor to spare it may spin there instead.
 */
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/loop.h"
#include "sentry/fastpath/space.h"
#include "sentry/fastpath/stub_cache.h"
#include "sentry/platform/internal.h"

#define MAX_WATCHED 16
#define FORGET_AFTER (100 * MILLISECOND)

/* Polling starts after DENSE_CALLS in a row that are at most DENSE_GAP apart. */
#define DENSE_CALLS 16
#define DENSE_GAP (60 * MICROSECOND)
/* How long a spinning sentry waits for the first call, whose thread has to wake up on another processor. */
#define START_TIMEOUT (200 * MICROSECOND)
/* The longest that the event loop's other sources wait: when no call comes, and when calls keep coming. */
#define MAX_IDLE_TURN (3 * MICROSECOND)
#define MAX_BUSY_TURN (30 * MICROSECOND)

/* A yielding sentry goes to sleep once it has had the processor so often in a row and found no call. */
#define MAX_EMPTY_TURNS 16
/*
 * Or once a yield has taken this long. A thread that computes has then taken a whole time slice, during which
 * nothing could wake the sentry.
 */
#define LONG_YIELD (500 * MICROSECOND)

/* After a try that serves fewer calls, the next one waits twice as long as the last did. */
#define WORTHWHILE_CALLS 32
#define MIN_BACKOFF (100 * MICROSECOND)
#define MAX_BACKOFF (250 * MILLISECOND)
/* Calls from the processor that the sentry spins on, before it takes to sharing that one. */
#define MAX_COLLISIONS 4

/*
 * The sentry begins by yielding, which moves no thread, and chooses anew this often. It spins if calls have
 * taken half of the last LOAD_SPAN or so, counting a HAND_OVER for each. Their threads then mostly wait for
 * it, so it pays to give it a processor even if they have to share one. Else spinning spends more than it
 * saves.
 */
#define REVIEW_PERIOD MILLISECOND
#define LOAD_SPAN (8 * MILLISECOND)
#define HAND_OVER (2 * MICROSECOND)

enum mode {
    ASLEEP,
    SPINNING,
    YIELDING
};

static struct slot_record *watched[MAX_WATCHED];

static struct {
    enum mode mode;
    struct slot_listener published;
    bool serves_elsewhere; /* stubs on other processors may spin */

    int64_t idle_since; /* the end of the latest call */
    int dense_calls;
    int64_t backoff, next_try;

    int64_t spin_deadline;
    int64_t served, serving; /* calls since the polling began; their time since the review */
    int64_t reviewed_at, served_then;
    int64_t load; /* a moving average of the time that calls take in LOAD_SPAN */
    int collisions, empty_turns;
} poller;

static void publish_to(struct slot_record *slot)
{
    __atomic_store(&slot->shared->listener, &poller.published, __ATOMIC_RELAXED);
}

static void publish(void)
{
    struct slot_listener listener = {0};
    if (poller.mode != ASLEEP)
        listener = (struct slot_listener){(uint16_t)sched_getcpu(), poller.mode == YIELDING,
                                          poller.serves_elsewhere};
    if (!memcmp(&listener, &poller.published, sizeof(listener)))
        return;
    poller.published = listener;
    for (size_t i = 0; i < MAX_WATCHED; i++)
        if (watched[i])
            publish_to(watched[i]);
}

void poller_forget(struct slot_record *slot)
{
    for (size_t i = 0; i < MAX_WATCHED; i++)
        if (watched[i] == slot)
            watched[i] = NULL;
    slot->shared->listener = (struct slot_listener){0};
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

static bool serve_watched(void)
{
    bool any = platform.callbacks->collect_posted(poller.mode == ASLEEP);
    poller.served += any;
    loop_run_jobs();
    for (size_t i = 0; i < MAX_WATCHED; i++) {
        struct slot_record *slot = watched[i];
        if (!slot || !slot_serve(slot))
            continue;
        slot->last_used = poller.idle_since;
        poller.served++;
        if (slot->shared->processor != poller.published.processor)
            scheduling_hints_polled(slot->thread);
        any = true;
        loop_run_jobs();
    }
    return any;
}

/* The threads that have lately made calls, and so are likely to be runnable. */
static unsigned count_busy(int64_t now)
{
    unsigned busy = 0;
    for (size_t i = 0; i < MAX_WATCHED; i++)
        busy += watched[i] && now - watched[i]->last_used < REVIEW_PERIOD;
    return busy;
}

static void choose_mode(int64_t now, bool wants_to_spin)
{
    enum processor_supply supply = platform.callbacks->processor_supply(wants_to_spin ? count_busy(now) : 0);
    poller.mode = supply == PROCESSORS_SPARE ? SPINNING : YIELDING;
    poller.serves_elsewhere = supply != PROCESSORS_ONE;
    poller.collisions = poller.empty_turns = 0;
    poller.spin_deadline = now + START_TIMEOUT;
}

static void start_polling(int64_t now)
{
    poller.dense_calls = 0;
    poller.served_then -= poller.served;
    poller.served = 0;
    /* The stub's yields are calls of the guest's, which no rule of the user's must see. */
    if (!syscall_policy(SYS_sched_yield)->watched)
        choose_mode(now, false);
}

static void review_mode(void)
{
    int64_t period = MIN(poller.idle_since - poller.reviewed_at, LOAD_SPAN);
    if (period < REVIEW_PERIOD)
        return;
    int64_t spent = poller.serving + (poller.served - poller.served_then) * HAND_OVER;
    poller.load += MIN(spent, period) - poller.load * period / LOAD_SPAN;
    poller.reviewed_at = poller.idle_since;
    poller.served_then = poller.served;
    poller.serving = 0;
    choose_mode(poller.idle_since, poller.load >= LOAD_SPAN / 2);
}

/* A stub that has not seen this yet notifies when it does, or has been served by the time this returns. */
static void stop_polling(int64_t now)
{
    poller.mode = ASLEEP;
    poller.dense_calls = 0;
    poller.backoff =
        poller.served >= WORTHWHILE_CALLS ? 0 : MIN(MAX(2 * poller.backoff, MIN_BACKOFF), MAX_BACKOFF);
    poller.next_try = now + poller.backoff;
    publish();
    serve_watched();
}

void poller_watch(struct slot_record *slot)
{
    int64_t now = slot->last_used = clock_now();
    add_watched(slot);
    poller.dense_calls = now - poller.idle_since < DENSE_GAP ? MIN(poller.dense_calls + 1, DENSE_CALLS) : 0;
    poller.idle_since = now;
    poller.empty_turns = 0;
    /*
     * A thread that calls from the processor that the sentry spins on is moved elsewhere. If such threads
     * keep coming back, they have nowhere else to run.
     */
    if (poller.mode == SPINNING && slot->shared->processor == poller.published.processor &&
        ++poller.collisions > MAX_COLLISIONS + (poller.served - poller.served_then) / WORTHWHILE_CALLS)
        poller.mode = YIELDING;
    if (poller.mode == ASLEEP && poller.dense_calls == DENSE_CALLS && now >= poller.next_try)
        start_polling(now);
    publish();
}

bool poller_wants_processor(void)
{
    return poller.mode == SPINNING;
}

bool poller_is_polling(void)
{
    return poller.mode != ASLEEP;
}

/* These two poll until the event loop's other sources are due a look. */
static void spin(void)
{
    /* A thread that is queued on this processor has to run, in order to notify and be sent elsewhere. */
    if (clock_now() - poller.idle_since > MAX_IDLE_TURN)
        sched_yield();
    for (int64_t start = clock_now(), now = start;
         now - MAX(start, poller.idle_since) <= MAX_IDLE_TURN && now - start <= MAX_BUSY_TURN;) {
        int64_t before = now;
        bool served = serve_watched();
        now = clock_now();
        if (served) {
            poller.serving += now - before;
            poller.idle_since = now;
            poller.spin_deadline = MAX(poller.spin_deadline, now + DENSE_GAP);
        }
        if (now >= poller.spin_deadline) {
            stop_polling(now);
            return;
        }
    }
}

static void take_turns(void)
{
    for (int64_t start = clock_now(), before = start; before - start <= MAX_BUSY_TURN;) {
        sched_yield();
        int64_t now = clock_now();
        if (now - before > LONG_YIELD || poller.empty_turns++ == MAX_EMPTY_TURNS) {
            stop_polling(now);
            return;
        }
        if (!serve_watched())
            return;
        poller.idle_since = before = clock_now();
        poller.serving += before - now;
        poller.empty_turns = 0;
    }
}

bool poller_turn(void)
{
    if (poller.mode == ASLEEP)
        return false;
    review_mode();
    publish();
    if (poller.mode == SPINNING)
        spin();
    else
        take_turns();
    return poller.mode != ASLEEP;
}
