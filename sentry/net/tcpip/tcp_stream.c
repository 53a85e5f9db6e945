/* The operations of a connection's owner: sending, receiving, closing and reading its status. */
#include <errno.h>

#include "sentry/net/tcpip/tcp.h"

static bool can_send(const struct tcpip_connection *connection)
{
    return connection->state == TCP_ESTABLISHED || connection->state == TCP_CLOSE_WAIT;
}

/* Whether TCP_NOTSENT_LOWAT keeps the owner from writing. */
static bool has_enough_unsent(const struct tcpip_connection *connection)
{
    const struct tcp_sender *send = &connection->send;
    uint32_t low_water = connection->options.unsent_low_water;
    return low_water && tcp_data_end(send) - send->next >= low_water;
}

bool tcp_is_writable(const struct tcpip_connection *connection)
{
    size_t size = connection->send.ring.size;
    return can_send(connection) && !has_enough_unsent(connection) &&
           (!size || (!connection->send.starved && size <= (size_t)connection->options.send_buffer / 3 * 2));
}

void tcpip_set_handler(struct tcpip_connection *connection, tcpip_event_handler *handler, void *owner)
{
    connection->handler = handler;
    connection->owner = owner;
}

/* Sends a window update if the window that the peer knows of is small enough to stall it. */
static void offer_window(struct tcpip_connection *connection)
{
    struct tcp_receiver *receive = &connection->receive;
    if (connection->connected && !receive->finished &&
        tcp_receive_window(connection) >
            2 * MAX(receive->offered_edge - receive->next, 0) + (1 << TCP_RECEIVE_SCALE))
        receive->ack_now = true;
}

void tcpip_set_options(struct tcpip_connection *connection, const struct tcpip_options *options)
{
    struct tcpip_options before = connection->options;
    bool was_writable = tcp_is_writable(connection);
    connection->options = tcp_complete_options(options);
    connection->options.max_segment = before.max_segment;
    if (options->no_delay && !before.no_delay)
        connection->send.more = false;
    if (!was_writable && tcp_is_writable(connection))
        tcp_raise(connection, TCPIP_WRITABLE);
    offer_window(connection);
    tcp_output(connection);
}

void tcpip_set_quick_ack(struct tcpip_connection *connection, bool quick)
{
    struct tcp_receiver *receive = &connection->receive;
    receive->interactive = !quick;
    if (!quick || !connection->connected || receive->next == receive->acknowledged)
        return;
    receive->ack_now = true;
    tcp_output(connection);
}

ssize_t tcpip_send_reserve(struct tcpip_connection *connection, size_t size, struct iovec spans[2])
{
    struct ring *ring = &connection->send.ring;
    if (!can_send(connection))
        return tcp_is_opening(connection) ? -EAGAIN : -EPIPE;
    if (has_enough_unsent(connection))
        return -EAGAIN;
    size_t limit = tcp_buffer_limit(connection->stack, ring, connection->options.send_buffer);
    size_t room = MIN(size, limit - MIN(limit, ring->size));
    if (tcp_buffer_reserve(connection->stack, ring, room))
        room = ring->capacity - ring->size;
    connection->send.starved |= room < size;
    if (size && !room)
        return ring->size ? -EAGAIN : -ENOMEM;
    ring_spans(ring, ring->size, room, spans);
    return (ssize_t)room;
}

/* The timers count from when there is something to wait for. */
static void prepare_to_queue(struct tcpip_connection *connection)
{
    if (connection->send.unacknowledged == tcp_queue_end(&connection->send))
        connection->send.progress_at = connection->recovery.timer_from = tcpip_now(connection->stack);
}

void tcpip_send_commit(struct tcpip_connection *connection, size_t size, bool more)
{
    prepare_to_queue(connection);
    ring_commit(&connection->send.ring, size);
    connection->send.more = more;
    tcp_output(connection);
}

size_t tcpip_receive_peek(const struct tcpip_connection *connection, size_t offset, size_t size,
                          struct iovec spans[2])
{
    size_t unread = connection->receive.unread;
    size = offset < unread ? MIN(size, unread - offset) : 0;
    ring_spans(&connection->receive.ring, offset, size, spans);
    return size;
}

void tcpip_receive_consume(struct tcpip_connection *connection, size_t size)
{
    size = MIN(size, connection->receive.unread);
    connection->receive.unread -= size;
    tcp_buffer_drop(connection->stack, &connection->receive.ring, size);
    offer_window(connection);
    if (list_empty(&connection->pending_link))
        tcp_output(connection);
}

void tcpip_shutdown(struct tcpip_connection *connection)
{
    if (tcp_is_opening(connection))
        return tcp_reset(connection, ECONNRESET);
    if (!can_send(connection))
        return;
    prepare_to_queue(connection);
    connection->send.finished = true;
    connection->state = connection->state == TCP_ESTABLISHED ? TCP_FIN_WAIT1 : TCP_LAST_ACK;
    tcp_output(connection);
}

static void disown(struct tcpip_connection *connection)
{
    connection->held = false;
    connection->handler = NULL;
    connection->receive.unread = 0;
    ranges_free(&connection->receive.ahead);
    tcp_buffer_free(connection->stack, &connection->receive.ring);
    tcp_raise(connection, 0);
}

void tcpip_abort(struct tcpip_connection *connection)
{
    disown(connection);
    if (!tcp_is_over(connection))
        tcp_reset(connection, 0);
}

void tcpip_close(struct tcpip_connection *connection)
{
    if (connection->receive.ring.size || tcp_is_opening(connection) || tcp_is_over(connection))
        return tcpip_abort(connection);
    disown(connection);
    connection->send.progress_at = tcpip_now(connection->stack);
    tcp_join_pool(connection, TCP_POOL_ORPHAN);
    tcpip_shutdown(connection);
}

struct tcpip_status tcpip_status(const struct tcpip_connection *connection)
{
    const struct tcp_sender *send = &connection->send;
    bool over = tcp_is_over(connection);
    int64_t end = tcp_queue_end(send);
    return (struct tcpip_status){
        .local = connection->local,
        .remote = connection->remote,
        .conditions = (connection->connected ? TCPIP_CONNECTED : 0) |
                      (connection->receive.unread ? TCPIP_READABLE : 0) |
                      (tcp_is_writable(connection) ? TCPIP_WRITABLE : 0) |
                      (connection->receive.finished || over ? TCPIP_PEER_CLOSED : 0) |
                      (over ? TCPIP_CLOSED : 0),
        .unread = connection->receive.unread,
        .unacknowledged = over || !connection->connected ? 0 : (size_t)(end - send->unacknowledged),
        .unsent = over ? 0 : (size_t)(end - send->next),
    };
}

size_t tcpip_undelivered(const struct tcpip *stack)
{
    size_t bytes = 0;
    list_for_each (orphan, &stack->pools[TCP_POOL_ORPHAN].members, struct tcpip_connection, pool_link)
        bytes += orphan->send.ring.size;
    return bytes;
}

bool tcpip_is_drained(const struct tcpip *stack)
{
    list_for_each (orphan, &stack->pools[TCP_POOL_ORPHAN].members, struct tcpip_connection, pool_link)
        if (orphan->send.unacknowledged != tcp_queue_end(&orphan->send))
            return false;
    return !stack->waiting_bytes;
}

static uint32_t segments_in(const struct tcpip_connection *connection, int64_t bytes)
{
    return (uint32_t)((bytes + connection->send.mss - 1) / connection->send.mss);
}

void tcpip_get_info(const struct tcpip_connection *connection, struct tcp_info *info)
{
    const struct tcp_recovery *recovery = &connection->recovery;
    const struct tcp_sender *send = &connection->send;
    const struct tcp_offer *peer = &connection->peer;
    int64_t now = tcpip_now(connection->stack);
    *info = (struct tcp_info){
        .tcpi_state = tcp_is_over(connection) ? TCP_CLOSE : connection->state,
        .tcpi_ca_state = recovery->phase,
        .tcpi_retransmits = recovery->retries,
        .tcpi_probes = MAX(recovery->window_probes, connection->keepalive_probes),
        .tcpi_backoff = recovery->backoff,
        .tcpi_options = (connection->timestamps ? TCPI_OPT_TIMESTAMPS : 0) |
                        (peer->sack ? TCPI_OPT_SACK : 0) | (peer->scaling ? TCPI_OPT_WSCALE : 0),
        .tcpi_snd_wscale = peer->scale,
        .tcpi_rcv_wscale = peer->scaling ? TCP_RECEIVE_SCALE : 0,
        .tcpi_rto = (uint32_t)(tcp_rto(recovery) / MICROSECOND),
        .tcpi_ato = TCP_ACK_DELAY / MICROSECOND,
        .tcpi_snd_mss = (uint32_t)send->mss,
        .tcpi_rcv_mss = (uint32_t)send->mss,
        .tcpi_unacked = segments_in(connection, send->next - send->unacknowledged),
        .tcpi_sacked = segments_in(connection, connection->scoreboard.bytes[FLIGHT_SACKED]),
        .tcpi_lost = segments_in(connection, connection->scoreboard.bytes[FLIGHT_LOST]),
        .tcpi_last_data_sent = (uint32_t)((now - send->sent_at) / MILLISECOND),
        .tcpi_last_data_recv = (uint32_t)((now - connection->receive.data_at) / MILLISECOND),
        .tcpi_last_ack_recv = (uint32_t)((now - connection->receive.heard_at) / MILLISECOND),
        .tcpi_pmtu = tcpip_path_mtu(connection->stack, &connection->remote.address),
        .tcpi_rcv_ssthresh = connection->options.receive_buffer,
        .tcpi_rtt = (uint32_t)(recovery->rtt / MICROSECOND),
        .tcpi_rttvar = (uint32_t)(recovery->rtt_variation / MICROSECOND),
        .tcpi_snd_ssthresh =
            recovery->threshold == INT32_MAX ? INT32_MAX : segments_in(connection, recovery->threshold),
        .tcpi_snd_cwnd = segments_in(connection, recovery->window),
        .tcpi_advmss = (uint32_t)send->mss,
        .tcpi_reordering = 3,
        .tcpi_rcv_space = (uint32_t)tcp_receive_window(connection),
        .tcpi_total_retrans = recovery->retransmissions,
    };
}
