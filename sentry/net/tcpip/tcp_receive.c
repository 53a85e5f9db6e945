/* The receiving direction: data goes straight to its place in the ring, in order or not. */
#include "sentry/net/tcpip/tcp.h"

int64_t tcp_receive_window(const struct tcpip_connection *connection)
{
    const struct tcp_receiver *receive = &connection->receive;
    int64_t limit =
        (int64_t)tcp_buffer_limit(connection->stack, &receive->ring, connection->options.receive_buffer);
    int64_t largest = (int64_t)UINT16_MAX << (connection->peer.scaling ? TCP_RECEIVE_SCALE : 0);
    int64_t room = MIN(limit - (int64_t)receive->unread, largest);
    int64_t step = MIN(MIN(limit, largest) / 2, connection->send.mss);
    /*
     * When memory is short, the window shrinks: a peer waits on a zero window but gives up on endless loss.
     */
    if (limit < connection->options.receive_buffer && room < receive->edge - receive->next)
        return room < step ? 0 : room;
    /* Otherwise the edge never goes back, and moves on only by a useful amount. */
    int64_t promised = MAX(receive->edge - receive->next, 0);
    return room - promised >= step ? room : promised;
}

void tcp_fill_sacks(struct tcp_receiver *receive, struct tcp_segment *segment)
{
    if (range_size(receive->duplicate))
        segment->sacks[segment->sack_count++] = receive->duplicate;
    receive->duplicate = (struct range){0};
    const struct range *latest = ranges_find(&receive->ahead, receive->latest);
    if (latest)
        segment->sacks[segment->sack_count++] = *latest;
    for (size_t i = receive->ahead.count; i > 0 && segment->sack_count < TCP_SACK_BLOCKS; i--)
        if (&receive->ahead.items[i - 1] != latest)
            segment->sacks[segment->sack_count++] = receive->ahead.items[i - 1];
}

/* Extends the ring over as much of `range` as memory allows, and cuts `range` to that. */
static bool make_room(struct tcpip_connection *connection, struct range *range)
{
    struct tcp_receiver *receive = &connection->receive;
    int64_t first = receive->next - (int64_t)receive->unread;
    int64_t limit = (int64_t)tcp_buffer_limit(connection->stack, &receive->ring, TCPIP_MAX_BUFFER);
    range->end = MIN(range->end, first + limit);
    if (range->end <= range->start)
        return false;
    size_t needed = (size_t)(range->end - first);
    if (needed <= receive->ring.size)
        return true;
    if (tcp_buffer_reserve(connection->stack, &receive->ring, needed - receive->ring.size))
        return false;
    ring_commit(&receive->ring, needed - receive->ring.size);
    return true;
}

static void copy_in(struct tcp_receiver *receive, const struct tcp_segment *segment, struct range range)
{
    const char *data = (const char *)segment->payload[0].iov_base + (range.start - segment->sequence);
    struct iovec spans[2];
    ring_spans(&receive->ring, receive->unread + (size_t)(range.start - receive->next),
               (size_t)range_size(range), spans);
    memcpy(spans[0].iov_base, data, spans[0].iov_len);
    memcpy(spans[1].iov_base, data + spans[0].iov_len, spans[1].iov_len);
}

static void take_in_order(struct tcpip_connection *connection, struct range range)
{
    struct tcp_receiver *receive = &connection->receive;
    bool fills_gap = receive->ahead.count, second = receive->next > receive->acknowledged;
    int64_t next = ranges_advance(&receive->ahead, range.end);
    receive->unread += (size_t)(next - receive->next);
    receive->next = next;
    receive->data_at = receive->heard_at;
    if (fills_gap || second || !receive->interactive || range_size(range) > connection->send.mss)
        receive->ack_now = true;
    else
        receive->ack_at = receive->heard_at + TCP_ACK_DELAY;
    tcp_raise(connection, TCPIP_READABLE);
}

static void take_ahead(struct tcpip_connection *connection, struct range range)
{
    struct tcp_receiver *receive = &connection->receive;
    size_t before = receive->ahead.count;
    const struct range *known = ranges_find(&receive->ahead, range);
    if (known && range_contains(*known, range))
        receive->duplicate = range;
    if (!ranges_add(&receive->ahead, range))
        DROP(connection->stack, reordered);
    receive->latest = range;
    receive->ack_now = true;
    /*
     * This acknowledgement cannot wait for the batch to end: a segment has few SACK blocks, and a peer
     * without SACK counts duplicates.
     */
    if (!connection->peer.sack || receive->ahead.count > before)
        tcp_send_ack(connection);
}

static void take_data(struct tcpip_connection *connection, const struct tcp_segment *segment)
{
    struct tcp_receiver *receive = &connection->receive;
    int64_t end = segment->sequence + tcp_segment_data_size(segment);
    struct range range = {MAX(segment->sequence, receive->next), MIN(end, MIN(receive->edge, receive->fin))};
    if (segment->sequence < receive->next)
        receive->duplicate = (struct range){segment->sequence, MIN(end, receive->next)};
    if (range.end <= range.start) {
        DROP(connection->stack, out_of_window);
    } else if (!connection->held) {
        tcp_reset(connection, 0); /* nobody will read it, and the peer must know */
    } else if (!make_room(connection, &range)) {
        DROP(connection->stack, no_memory);
    } else {
        copy_in(receive, segment, range);
        (range.start == receive->next ? take_in_order : take_ahead)(connection, range);
    }
    if (range_size(range) != tcp_segment_data_size(segment))
        receive->ack_now = true;
}

static void take_fin(struct tcpip_connection *connection)
{
    connection->receive.next++;
    connection->receive.finished = true;
    connection->receive.ack_now = true;
    tcp_raise(connection, TCPIP_PEER_CLOSED);
    if (connection->state == TCP_ESTABLISHED)
        connection->state = TCP_CLOSE_WAIT;
    else if (connection->state == TCP_FIN_WAIT1)
        connection->state = TCP_CLOSING;
    else
        tcp_enter_time_wait(connection);
}

void tcp_receive(struct tcpip_connection *connection, const struct tcp_segment *segment)
{
    struct tcp_receiver *receive = &connection->receive;
    if (tcp_segment_data_size(segment))
        take_data(connection, segment);
    if (segment->flags & SEGMENT_FIN) {
        int64_t fin = tcp_segment_end(segment) - 1;
        receive->ack_now = true;
        if (!receive->finished && fin >= receive->next && fin <= receive->edge)
            receive->fin = fin;
    }
    if (receive->next == receive->fin && connection->state != TCP_CLOSE)
        take_fin(connection);
}
