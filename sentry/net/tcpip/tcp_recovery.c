/*
 * The round-trip time (RFC 6298), NewReno's congestion window (RFC 5681 and 6582), and the answer to a loss.
 */
#include "sentry/net/tcpip/tcp.h"

#define DUPLICATE_THRESHOLD 3

void tcp_measure_rtt(struct tcp_recovery *recovery, int64_t sample)
{
    sample = MIN(MAX(sample, 1), TCP_LONGEST_RTO);
    recovery->backoff = 0;
    if (!recovery->rtt) {
        /* The first sample is left out of `min_rtt`, as it may include resolving the next hop. */
        recovery->rtt = sample;
        recovery->rtt_variation = sample / 2;
        return;
    }
    int64_t difference = sample - recovery->rtt;
    recovery->rtt_variation += (MAX(difference, -difference) - recovery->rtt_variation) / 4;
    recovery->rtt += difference / 8;
    if (!recovery->min_rtt || sample < recovery->min_rtt)
        recovery->min_rtt = sample;
}

int64_t tcp_rto(const struct tcp_recovery *recovery)
{
    int64_t rto = recovery->rtt ? recovery->rtt + MAX(4 * recovery->rtt_variation, TCP_MIN_RTO) : SECOND;
    rto <<= MIN(recovery->backoff + recovery->window_probes, 10);
    return MIN(rto, TCP_LONGEST_RTO);
}

int64_t tcp_congestion_room(const struct tcpip_connection *connection)
{
    const struct tcp_recovery *recovery = &connection->recovery;
    int64_t mss = connection->send.mss;
    /* Without SACK, each duplicate acknowledgement stands for a segment that has left the network. */
    int64_t outstanding = connection->scoreboard.bytes[FLIGHT_OUTSTANDING] - recovery->duplicates * mss;
    return MAX(recovery->window, mss) - MAX(outstanding, 0);
}

static void grow_window(struct tcpip_connection *connection, int64_t acknowledged)
{
    struct tcp_recovery *recovery = &connection->recovery;
    if (recovery->phase == TCP_CA_Recovery || connection->send.unacknowledged >= recovery->limited_until)
        return;
    if (recovery->window < recovery->threshold) {
        recovery->window = MIN(recovery->window + acknowledged, recovery->threshold);
        return;
    }
    recovery->credit += acknowledged;
    if (recovery->credit >= recovery->window) {
        recovery->credit -= recovery->window;
        recovery->window += connection->send.mss;
    }
}

static void halve_window(struct tcpip_connection *connection)
{
    struct tcp_recovery *recovery = &connection->recovery;
    recovery->window = recovery->threshold = MAX(recovery->window / 2, 2 * connection->send.mss);
    recovery->credit = 0;
}

static void enter_phase(struct tcpip_connection *connection, uint8_t phase)
{
    struct tcp_recovery *recovery = &connection->recovery;
    recovery->phase = phase;
    recovery->phase_end = connection->send.next;
    recovery->retransmit_now = true;
    recovery->probe_end = 0;
}

void tcp_resend_all(struct tcpip_connection *connection)
{
    struct tcp_scoreboard *scoreboard = &connection->scoreboard;
    /*
     * The first flight would be acknowledged if the peer still had it: the peer has reneged on its SACK
     * blocks.
     */
    const struct flight *first = list_first(&scoreboard->flights.members, struct flight, link);
    bool reneged = first && first->state == FLIGHT_SACKED;
    list_for_each (flight, &scoreboard->flights.members, struct flight, link)
        if (flight->state != FLIGHT_SACKED || reneged)
            scoreboard_mark(scoreboard, flight, FLIGHT_LOST);
    connection->recovery.duplicates = 0;
    enter_phase(connection, TCP_CA_Loss);
}

void tcp_recover_from_timeout(struct tcpip_connection *connection)
{
    if (connection->recovery.phase == TCP_CA_Open)
        halve_window(connection);
    connection->recovery.window = connection->send.mss;
    tcp_resend_all(connection);
}

static void start_recovery_if_lost(struct tcpip_connection *connection)
{
    if (connection->recovery.phase != TCP_CA_Open || !connection->scoreboard.bytes[FLIGHT_LOST])
        return;
    connection->stack->counters.recoveries++;
    halve_window(connection);
    enter_phase(connection, TCP_CA_Recovery);
}

void tcp_detect_losses(struct tcpip_connection *connection, int64_t now)
{
    struct tcp_recovery *recovery = &connection->recovery;
    struct tcp_scoreboard *scoreboard = &connection->scoreboard;
    bool certain = !scoreboard->reordering &&
                   (recovery->phase != TCP_CA_Open ||
                    scoreboard->bytes[FLIGHT_SACKED] >= DUPLICATE_THRESHOLD * connection->send.mss);
    recovery->reorder_at = scoreboard_find_losses(scoreboard, certain ? 0 : recovery->rtt / 4, now);
    start_recovery_if_lost(connection);
}

/* Without SACK, all that can be known to be lost is the first segment. */
static void count_duplicates(struct tcpip_connection *connection, int64_t acknowledged, bool duplicate)
{
    struct tcp_recovery *recovery = &connection->recovery;
    struct tcp_scoreboard *scoreboard = &connection->scoreboard;
    int64_t mss = connection->send.mss;
    if (duplicate)
        recovery->duplicates = MIN(recovery->duplicates + 1, scoreboard->bytes[FLIGHT_OUTSTANDING] / mss + 1);
    else if (acknowledged)
        recovery->duplicates =
            recovery->phase == TCP_CA_Recovery ? MAX(recovery->duplicates + 1 - acknowledged / mss, 0) : 0;
    bool lost = recovery->phase == TCP_CA_Open ? recovery->duplicates >= DUPLICATE_THRESHOLD
                                               : recovery->phase == TCP_CA_Recovery && acknowledged;
    struct flight *first = list_first(&scoreboard->flights.members, struct flight, link);
    if (!lost || !first)
        return;
    if (range_size(first->range) > mss)
        scoreboard_split(connection, first, first->range.start + mss);
    scoreboard_mark(scoreboard, first, FLIGHT_LOST);
    recovery->retransmit_now = true;
    start_recovery_if_lost(connection);
}

static void input_sacks(struct tcpip_connection *connection, const struct tcp_segment *segment,
                        struct tcp_delivery *delivery)
{
    const struct range *blocks = segment->sacks;
    for (size_t i = 0; i < segment->sack_count; i++) {
        if (blocks[i].start >= blocks[i].end || blocks[i].end > connection->send.next)
            continue;
        /* The first block may report something that came twice (RFC 2883): then it was never lost. */
        bool twice = i == 0 && (blocks[0].end <= segment->acknowledgement ||
                                (segment->sack_count > 1 && range_contains(blocks[1], blocks[0])));
        bool ahead = blocks[0].end > segment->acknowledgement;
        connection->stack->counters.dsacks_in += twice && !ahead;
        connection->stack->counters.dsacks_ahead_in += twice && ahead;
        if (!twice)
            scoreboard_sack(connection, blocks[i], delivery);
        else if (blocks[0].end == connection->recovery.probe_end)
            connection->recovery.probe_end = 0;
    }
}

static void note_progress(struct tcpip_connection *connection, const struct tcp_segment *segment, int64_t now)
{
    struct tcp_recovery *recovery = &connection->recovery;
    recovery->timer_from = now;
    recovery->retries = 0;
    /* A timestamp tells which transmission is answered, though only to a millisecond. */
    uint32_t ticks = tcp_timestamp(connection->stack, connection->timestamp_offset) - segment->timestamp_echo;
    if (recovery->backoff && connection->timestamps && segment->has_timestamp &&
        ticks < TCP_LONGEST_RTO / MILLISECOND)
        tcp_measure_rtt(recovery, ticks ? ticks * MILLISECOND : recovery->rtt);

    grow_window(connection, segment->acknowledgement - connection->send.unacknowledged);
    if (segment->acknowledgement >= recovery->phase_end)
        recovery->phase = TCP_CA_Open;
    if (recovery->probe_end && segment->acknowledgement > recovery->probe_end) {
        recovery->probe_end = 0;
        halve_window(connection); /* no duplicate was reported, so the probe repaired a loss */
    }
}

void tcp_recovery_input(struct tcpip_connection *connection, const struct tcp_segment *segment,
                        bool duplicate, int64_t now)
{
    struct tcp_recovery *recovery = &connection->recovery;
    struct tcp_delivery delivery = {.now = now};
    int64_t acknowledged = segment->acknowledgement - connection->send.unacknowledged;
    scoreboard_acknowledge(connection, segment->acknowledgement, &delivery);
    if (connection->peer.sack)
        input_sacks(connection, segment, &delivery);
    if (delivery.rtt)
        tcp_measure_rtt(recovery, delivery.rtt);
    if (delivery.bytes) {
        recovery->probe_from = now;
        recovery->tail_probes = 0;
    }
    if (acknowledged)
        note_progress(connection, segment, now);
    if (connection->peer.sack)
        tcp_detect_losses(connection, now);
    else
        count_duplicates(connection, acknowledged, duplicate);
}
