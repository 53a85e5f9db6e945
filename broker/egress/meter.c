#include "broker/egress/meter.h"

#include <inttypes.h>

#include "base/loop.h"
#include "broker/audit/sink.h"
#include "broker/results/outcome.h"

#define TICK (20 * MILLISECOND)
/* The largest burst and the largest buffer, each as a fraction of one second's bytes. */
#define BURST_SHARE 10
#define BUFFER_SHARE 4
#define MIN_INJECTED_FD 4096.0

/* A token bucket. It gains `rate` tokens a second, up to `capacity`. A rate of zero means no limit. */
struct bucket {
    double rate, capacity, tokens;
    int64_t filled_at;
};

static void take_turns(struct timer *timer);

static struct bucket bytes, connections;
static uint64_t quota, moved;
static struct list waiters = LIST_INIT(waiters);
static struct timer tick = {.expire = take_turns};
static struct meter_waiter *on_turn;

static struct bucket make_bucket(uint64_t rate, uint64_t capacity)
{
    return (struct bucket){(double)rate, (double)capacity, (double)capacity, clock_now()};
}

static double fill(struct bucket *bucket)
{
    int64_t now = clock_now();
    bucket->tokens += bucket->rate * (double)(now - bucket->filled_at) / SECOND;
    bucket->tokens = MIN(bucket->tokens, bucket->capacity);
    bucket->filled_at = now;
    return bucket->tokens;
}

void meter_init(const struct policy_ceilings *ceilings)
{
    bytes = make_bucket(ceilings->net_rate, ceilings->net_rate / BURST_SHARE + 1);
    connections = make_bucket(ceilings->net_connections, ceilings->net_connections);
    quota = ceilings->net_quota;
}

/* A stream that wants more than there is goes to the back of the queue. */
static void take_turns(struct timer *timer)
{
    fill(&bytes);
    struct list due = LIST_INIT(due);
    list_splice(&due, &waiters);
    while (!list_empty(&due) && bytes.tokens >= 1) {
        on_turn = list_first(&due, struct meter_waiter, link);
        list_remove(&on_turn->link);
        on_turn->wake(on_turn);
    }
    list_splice(&due, &waiters);
    list_splice(&waiters, &due);
    on_turn = NULL;
    if (!list_empty(&waiters))
        loop_arm(timer, clock_now() + TICK);
}

static void note_throttling(void)
{
    static bool noted;
    if (!noted)
        audit_sink_limit(0, AUDIT_NET_RATE, "traffic was slowed down");
    noted = true;
}

static bool fits_quota(size_t size)
{
    if (!quota || size <= quota - moved)
        return true;
    outcome_stop(AUDIT_NET_QUOTA, "it would have moved more than %" PRIu64 " bytes over the network", quota);
    return false;
}

size_t meter_allow(struct meter_waiter *waiter, size_t wanted)
{
    if (!fits_quota(1))
        return 0;
    if (quota)
        wanted = (size_t)MIN(wanted, quota - moved);
    if (bytes.rate == 0)
        return wanted;
    /* A waiter's turn is limited to the tokens that the bucket had when the turn began. */
    double tokens = waiter == on_turn ? bytes.tokens : fill(&bytes);
    if (waiter == on_turn ? tokens >= 1 : list_empty(&waiters) && tokens >= (double)wanted)
        return (size_t)MIN((double)wanted, tokens);
    if (list_empty(&waiter->link))
        list_append(&waiters, &waiter->link);
    if (!tick.armed)
        loop_arm(&tick, clock_now() + TICK);
    note_throttling();
    return 0;
}

void meter_count(size_t size)
{
    moved += size;
    bytes.tokens -= (double)size;
}

bool meter_take_datagram(size_t size)
{
    /*
     * Datagrams cannot wait, so they may overdraw by one second's worth. Otherwise a download would starve
     * all DNS lookups.
     */
    if (bytes.rate != 0 && fill(&bytes) <= -MAX(bytes.rate, MIN_INJECTED_FD)) {
        note_throttling();
        return false;
    }
    if (!fits_quota(size))
        return false;
    meter_count(size);
    return true;
}

bool meter_take_connection(void)
{
    if (connections.rate != 0 && fill(&connections) < 1)
        return false;
    connections.tokens--;
    return true;
}

size_t meter_buffer_size(size_t usual)
{
    return bytes.rate == 0 ? usual : (size_t)MIN((double)usual, bytes.rate / BUFFER_SHARE + KIB);
}
