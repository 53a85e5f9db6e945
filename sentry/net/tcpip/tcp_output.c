/* What a synchronized connection sends, and when: lost data, then new data, then an acknowledgement. */
#include "sentry/net/tcpip/tcp.h"

#define MIN_MSS 88
#define CORK_DELAY (200 * MILLISECOND)
/* With its headers, a frame stays under the 64 KiB that a device takes without segmenting it in software. */
#define MAX_BURST_BYTES 65400

void tcp_update_mss(struct tcpip_connection *connection)
{
    const struct ip_address *remote = &connection->remote.address;
    int64_t path = (int64_t)(tcpip_path_mtu(connection->stack, remote) - ip_header_size(remote) -
                             sizeof(struct tcp_header));
    int64_t offered = connection->peer.mss;
    if (!offered)
        offered = ip_address_is_v4(remote) ? 536 : 1220;
    offered = MIN(offered, MIN(connection->options.max_segment, MAX_BURST_BYTES));
    connection->send.mss =
        MIN(path, MAX(offered, MIN_MSS)) - (connection->timestamps ? TCP_TIMESTAMP_BYTES : 0);
}

/* A segment with our acknowledgement and window, which the caller must send. */
static struct tcp_segment start_segment(struct tcpip_connection *connection, int64_t sequence)
{
    struct tcp_receiver *receive = &connection->receive;
    int scale = connection->peer.scaling ? TCP_RECEIVE_SCALE : 0;
    int64_t window = tcp_receive_window(connection) >> scale;
    receive->offered_edge = receive->next + (window << scale);
    receive->edge = MAX(receive->edge, receive->offered_edge);
    receive->acknowledged = receive->next;
    receive->ack_at = TIME_NEVER;
    return (struct tcp_segment){
        .local = connection->local,
        .remote = connection->remote,
        .sequence = sequence,
        .acknowledgement = receive->next,
        .flags = SEGMENT_ACK,
        .window = (uint16_t)window,
        .has_timestamp = connection->timestamps,
        .timestamp = tcp_timestamp(connection->stack, connection->timestamp_offset),
        .timestamp_echo = receive->timestamp,
    };
}

/*
 * The sequence number of a segment without data: the next one, unless the peer has shrunk its window below
 * that.
 */
static int64_t bare_sequence(const struct tcpip_connection *connection)
{
    const struct tcp_sender *send = &connection->send;
    bool shrunk = connection->connected && send->next - send->edge > INT64_C(1) << connection->peer.scale;
    return shrunk ? send->edge : send->next;
}

void tcp_send_ack(struct tcpip_connection *connection)
{
    struct tcp_segment segment = start_segment(connection, bare_sequence(connection));
    if (connection->peer.sack)
        tcp_fill_sacks(&connection->receive, &segment);
    connection->receive.ack_now = false;
    tcp_segment_send(connection->stack, &segment, &connection->options);
}

void tcp_send_probe(struct tcpip_connection *connection)
{
    struct tcp_segment segment = start_segment(connection, connection->send.unacknowledged - 1);
    tcp_segment_send(connection->stack, &segment, &connection->options);
}

void tcp_send_reset(struct tcpip_connection *connection)
{
    struct tcp_segment segment = start_segment(connection, bare_sequence(connection));
    segment.flags |= SEGMENT_RST;
    tcp_segment_send(connection->stack, &segment, &connection->options);
}

static void send_range(struct tcpip_connection *connection, struct range range, int64_t now)
{
    struct tcp_sender *send = &connection->send;
    struct tcp_receiver *receive = &connection->receive;
    struct tcp_segment segment = start_segment(connection, range.start);
    int64_t data_end = tcp_data_end(send);
    segment.flags |= (range.end >= data_end ? SEGMENT_PSH : 0) | (range.end > data_end ? SEGMENT_FIN : 0);
    segment.segment_size = (uint16_t)send->mss;
    ring_spans(&send->ring, (size_t)(range.start - send->base),
               (size_t)(MIN(range.end, data_end) - range.start), segment.payload);
    /* Data carries no SACK blocks, so that every segment has the same room. They go by themselves. */
    if (!connection->peer.sack || (!receive->ahead.count && !range_size(receive->duplicate)))
        receive->ack_now = false;
    if (range.start == send->unacknowledged)
        connection->recovery.timer_from = now;
    send->sent_at = connection->recovery.probe_from = now;
    tcp_segment_send(connection->stack, &segment, &connection->options);
}

/* How much of `size` bytes goes out as one frame, with `room` for that many: all, or whole segments. */
static int64_t burst_size(const struct tcpip_connection *connection, int64_t size, int64_t room)
{
    int64_t mss = connection->send.mss;
    room = MIN(room, connection->stack->config.offload ? MAX_BURST_BYTES : mss);
    return size <= room ? size : MAX(room, 0) / mss * mss;
}

/* If the flight cannot be split, its remainder counts as sent, and is later detected as lost. */
static void retransmit(struct tcpip_connection *connection, struct flight *flight, int64_t size, int64_t now)
{
    struct range range = {flight->range.start, flight->range.start + size};
    if (range.end < flight->range.end)
        scoreboard_split(connection, flight, range.end);
    scoreboard_resend(&connection->scoreboard, flight, now);
    connection->recovery.retransmissions++;
    connection->stack->counters.retransmissions++;
    send_range(connection, range, now);
}

void tcp_send_tail(struct tcpip_connection *connection)
{
    struct list *head = &connection->scoreboard.flights.members;
    int64_t mss = connection->send.mss;
    for (struct list *link = head->previous; link != head; link = link->previous) {
        struct flight *flight = container_of(link, struct flight, link);
        if (flight->state != FLIGHT_OUTSTANDING)
            continue;
        if (range_size(flight->range) > mss)
            flight = scoreboard_split(connection, flight, flight->range.end - mss);
        if (flight)
            retransmit(connection, flight, range_size(flight->range), tcpip_now(connection->stack));
        return;
    }
}

static void send_lost(struct tcpip_connection *connection, int64_t now)
{
    struct tcp_recovery *recovery = &connection->recovery;
    list_for_each (flight, &connection->scoreboard.flights.members, struct flight, link) {
        if (!connection->scoreboard.bytes[FLIGHT_LOST])
            return;
        if (flight->state != FLIGHT_LOST)
            continue;
        /* The peer may have pulled its window back, but a segment that starts inside it still goes. */
        int64_t mss = connection->send.mss, window = connection->send.edge - flight->range.start;
        int64_t room = tcp_congestion_room(connection);
        room = MIN(room, window > 0 ? window + mss - 1 : 0);
        if (recovery->retransmit_now)
            room = MAX(room, mss);
        recovery->retransmit_now = false;
        int64_t size = burst_size(connection, range_size(flight->range), room);
        if (!size) {
            recovery->limited_until = connection->send.next;
            return;
        }
        retransmit(connection, flight, size, now);
    }
}

/* Whether the short segment at the end of the queue waits for more data. */
static bool tail_waits(struct tcpip_connection *connection, int64_t now)
{
    struct tcp_sender *send = &connection->send;
    if (send->finished)
        return false;
    if (connection->options.cork || send->more) {
        if (send->corked_until == TIME_NEVER)
            send->corked_until = now + CORK_DELAY;
        if (now < send->corked_until)
            return true;
    }
    /* Nagle's rule in Minshall's form: one short segment at a time. */
    return !connection->options.no_delay && send->small_end > send->unacknowledged;
}

/* How many sequence numbers go out next. */
static int64_t next_size(struct tcpip_connection *connection, int64_t now)
{
    struct tcp_sender *send = &connection->send;
    int64_t unsent = tcp_data_end(send) - send->next, window = send->edge - send->next;
    int64_t room = tcp_congestion_room(connection);
    if (!unsent)
        return send->finished;
    if (room < MIN(unsent, window))
        connection->recovery.limited_until = send->next;
    int64_t size = burst_size(connection, unsent, MIN(room, window));
    /* A window of less than a segment is used only when no acknowledgement is due to widen it. */
    if (!size && send->unacknowledged == send->next)
        return MAX(MIN(window, send->mss), 0);
    if (size < unsent)
        return size;
    if (size % send->mss && tail_waits(connection, now))
        return size - size % send->mss;
    return size + (send->finished && size != send->mss);
}

static void send_new(struct tcpip_connection *connection, int64_t now)
{
    struct tcp_sender *send = &connection->send;
    struct tcp_recovery *recovery = &connection->recovery;
    /* The congestion window is out of date after an idle period (RFC 5681, 4.1). */
    if (send->unacknowledged == send->next && now - send->sent_at > tcp_rto(recovery))
        recovery->window = MIN(recovery->window, TCP_INITIAL_SEGMENTS * send->mss);
    while (send->next < tcp_queue_end(send) && !connection->scoreboard.bytes[FLIGHT_LOST]) {
        struct range range = {send->next, send->next + next_size(connection, now)};
        if (!range_size(range) || !scoreboard_add(connection, range, now))
            return;
        send->next = range.end;
        send->corked_until = TIME_NEVER;
        if (range_size(range) % send->mss)
            send->small_end = range.end;
        recovery->window_probes = 0;
        connection->stack->counters.data_segments_out++;
        if (now - connection->receive.data_at < TCP_ACK_DELAY)
            connection->receive.interactive = true;
        send_range(connection, range, now);
    }
}

void tcp_output(struct tcpip_connection *connection)
{
    if (connection->state == TCP_CLOSE)
        return;
    if (connection->connected && connection->send.unacknowledged < tcp_queue_end(&connection->send)) {
        int64_t now = tcpip_now(connection->stack);
        tcp_update_mss(connection);
        send_lost(connection, now);
        bool was_held_up = connection->options.unsent_low_water && !tcp_is_writable(connection);
        send_new(connection, now);
        if (was_held_up && tcp_is_writable(connection))
            tcp_raise(connection, TCPIP_WRITABLE);
    }
    if (connection->receive.ack_now)
        tcp_send_ack(connection);
    tcp_schedule(connection);
}
