/* A segment's way through the checks of RFC 9293, RFC 7323 and RFC 5961, and its acknowledgement's effect. */
#include <errno.h>

#include "sentry/net/tcpip/tcp.h"

#define CHALLENGE_INTERVAL (100 * MILLISECOND)
#define CHALLENGE_BURST 5
/* After this long, the peer's timestamp clock may have gone halfway round. */
#define TIMESTAMP_LIFETIME (SECOND * 24 * 24 * 3600)

/*
 * Answers an unacceptable segment with a challenge ACK (RFC 5961). The rate limit is per connection, because
 * a shared one tells an observer about other connections. Data segments are exempt: no answer carries data,
 * so they cannot start a loop.
 */
static void challenge(struct tcpip_connection *connection, const struct tcp_segment *segment)
{
    bool exempt = tcp_segment_data_size(segment) && !(segment->flags & (SEGMENT_SYN | SEGMENT_RST));
    if (exempt || tcpip_rate_allows(connection->stack, &connection->receive.challenge_limit,
                                    CHALLENGE_INTERVAL, CHALLENGE_BURST)) {
        connection->receive.ack_now = true;
        tcp_raise(connection, 0);
    }
}

static void input_reset(struct tcpip_connection *connection, const struct tcp_segment *segment)
{
    const struct tcp_receiver *receive = &connection->receive;
    /* A reset does not cut TIME_WAIT short (RFC 1337). */
    if (segment->sequence < receive->next - receive->finished || segment->sequence > receive->edge ||
        connection->state == TCP_TIME_WAIT)
        return DROP(connection->stack, out_of_window);
    if (segment->sequence > receive->next) {
        DROP(connection->stack, challenged);
        return challenge(connection, segment);
    }
    if (connection->state == TCP_SYN_RECV)
        return tcp_finish(connection, ECONNREFUSED);
    tcp_finish(connection, connection->state == TCP_CLOSE_WAIT ? EPIPE : ECONNRESET);
}

static bool timestamp_is_old(const struct tcpip_connection *connection, const struct tcp_segment *segment,
                             int64_t now)
{
    return connection->timestamps && segment->has_timestamp &&
           (int32_t)(segment->timestamp - connection->receive.timestamp) < 0 &&
           now - connection->receive.timestamp_at < TIMESTAMP_LIFETIME;
}

/* An unacceptable segment is also counted and answered. */
static bool is_acceptable(struct tcpip_connection *connection, const struct tcp_segment *segment, int64_t now)
{
    struct tcpip *stack = connection->stack;
    struct tcp_receiver *receive = &connection->receive;
    const struct tcp_sender *send = &connection->send;
    int64_t end = tcp_segment_end(segment);
    bool crossed_syn = connection->state == TCP_SYN_RECV && segment->sequence == receive->next - 1;
    if (timestamp_is_old(connection, segment, now)) {
        DROP(stack, old_timestamp);
    } else if (segment->flags & SEGMENT_SYN && !crossed_syn) {
        DROP(stack, challenged);
    } else if (end < receive->next || segment->sequence > MAX(receive->edge, receive->next)) {
        DROP(stack, out_of_window);
        if (end < receive->next)
            receive->duplicate = (struct range){segment->sequence, end};
    } else if (!(segment->flags & SEGMENT_ACK)) {
        DROP(stack, malformed);
        return false;
    } else if (connection->state != TCP_SYN_RECV &&
               (segment->acknowledgement > send->next ||
                segment->acknowledgement < send->unacknowledged - send->largest_window)) {
        DROP(stack, bad_acknowledgement);
    } else {
        return true;
    }
    challenge(connection, segment);
    return false;
}

/* Returns whether the window's edge moved. */
static bool update_window(struct tcpip_connection *connection, const struct tcp_segment *segment)
{
    struct tcp_sender *send = &connection->send;
    int64_t window = (int64_t)segment->window << connection->peer.scale;
    int64_t edge = segment->acknowledgement + window, before = send->edge;
    if (segment->acknowledgement > send->unacknowledged || segment->sequence > send->edge_sequence ||
        (segment->sequence == send->edge_sequence && (edge > send->edge || !window))) {
        send->edge = edge;
        send->edge_sequence = segment->sequence;
        send->largest_window = MAX(send->largest_window, window);
    }
    /* A peer may keep its window shut for as long as it answers. */
    if (!window)
        connection->recovery.retries = 0;
    return send->edge != before;
}

static void release_acknowledged(struct tcpip_connection *connection, int64_t upto, int64_t now)
{
    struct tcp_sender *send = &connection->send;
    bool was_writable = tcp_is_writable(connection);
    int64_t size = MIN(upto, tcp_data_end(send)) - send->base;
    tcp_buffer_drop(connection->stack, &send->ring, (size_t)size);
    send->base += size;
    send->unacknowledged = upto;
    send->progress_at = now;
    send->starved = false;
    connection->soft_error = 0;
    if (!was_writable && tcp_is_writable(connection))
        tcp_raise(connection, TCPIP_WRITABLE);

    if (!send->finished || upto < tcp_queue_end(send))
        return;
    if (connection->state == TCP_FIN_WAIT1)
        connection->state = TCP_FIN_WAIT2;
    else if (connection->state == TCP_CLOSING)
        tcp_enter_time_wait(connection);
    else
        tcp_finish(connection, 0);
}

static void input_acknowledgement(struct tcpip_connection *connection, const struct tcp_segment *segment,
                                  int64_t now)
{
    const struct tcp_sender *send = &connection->send;
    if (segment->acknowledgement < send->unacknowledged)
        return;
    bool moved = update_window(connection, segment);
    bool advances = segment->acknowledgement > send->unacknowledged;
    bool duplicate = !advances && !moved && send->unacknowledged < send->next &&
                     tcp_segment_end(segment) == segment->sequence;
    tcp_recovery_input(connection, segment, duplicate, now);
    if (advances)
        release_acknowledged(connection, segment->acknowledgement, now);
}

static void input_synchronized(struct tcpip_connection *connection, const struct tcp_segment *segment)
{
    struct tcp_receiver *receive = &connection->receive;
    int64_t now = tcpip_now(connection->stack);
    if (segment->flags & SEGMENT_RST)
        return input_reset(connection, segment);
    if (connection->state == TCP_SYN_RECV && (segment->flags & (SEGMENT_SYN | SEGMENT_ACK)) == SEGMENT_SYN &&
        segment->sequence == receive->next - 1)
        return tcp_send_syn(connection);
    if (!is_acceptable(connection, segment, now))
        return;
    if (segment->has_timestamp && segment->sequence <= receive->acknowledged) {
        receive->timestamp = segment->timestamp;
        receive->timestamp_at = now;
    }
    if (connection->state == TCP_SYN_RECV &&
        (!tcp_complete_handshake(connection, segment) || segment->flags & SEGMENT_SYN))
        return;
    receive->heard_at = now;
    connection->keepalive_probes = 0;
    tcp_raise(connection, 0);
    input_acknowledgement(connection, segment, now);
    if (connection->state != TCP_CLOSE && tcp_segment_end(segment) > segment->sequence)
        tcp_receive(connection, segment);
}

/* A SYN that cannot be a leftover of a connection in TIME_WAIT may start the next (RFC 6191). */
static bool supersedes(const struct tcp_segment *segment, const struct tcpip_connection *old)
{
    if (old->state != TCP_TIME_WAIT || (segment->flags & (SEGMENT_SYN | SEGMENT_ACK)) != SEGMENT_SYN)
        return false;
    if (old->timestamps && segment->has_timestamp && segment->timestamp != old->receive.timestamp)
        return (int32_t)(segment->timestamp - old->receive.timestamp) > 0;
    return tcp_widen(segment->sequence, old->receive.next) >= old->receive.next;
}

static void widen_numbers(struct tcp_segment *segment, const struct tcpip_connection *connection)
{
    int64_t sent = connection->send.unacknowledged;
    segment->sequence = tcp_widen(segment->sequence, connection->receive.next);
    segment->acknowledgement = tcp_widen(segment->acknowledgement, sent);
    for (struct range *block = segment->sacks; block < segment->sacks + segment->sack_count; block++)
        *block = (struct range){tcp_widen(block->start, sent), tcp_widen(block->end, sent)};
}

void tcp_input(struct tcpip *stack, const struct ip_packet *packet)
{
    struct tcp_segment segment;
    stack->counters.segments_in++;
    if (!packet->unicast)
        return DROP(stack, not_for_us);
    if (!tcp_segment_parse(packet, &segment))
        return DROP(stack, malformed);
    if (!tcpip_owns_port(stack, IPPROTO_TCP, segment.local.port))
        return DROP(stack, not_for_us);
    if (!ip_checksum_holds(packet))
        return DROP(stack, checksum);

    struct tcpip_connection *connection = tcp_find(stack, &segment.local, &segment.remote);
    if (connection && supersedes(&segment, connection)) {
        tcp_finish(connection, 0);
        connection = NULL;
    }
    if (!connection)
        connection = tcp_listen_input(stack, &segment);
    if (!connection)
        return;
    widen_numbers(&segment, connection);
    if (connection->state == TCP_SYN_SENT)
        tcp_syn_sent_input(connection, &segment);
    else
        input_synchronized(connection, &segment);
}

void tcp_input_error(struct tcpip *stack, const struct tcpip_error *error, uint32_t sequence)
{
    struct tcpip_connection *connection = tcp_find(stack, &error->local, &error->remote);
    if (!connection)
        return DROP(stack, no_port);
    /* Only someone who saw the segment knows a number that is in flight (RFC 5927). */
    int64_t quoted = tcp_widen(sequence, connection->send.unacknowledged);
    if (quoted < connection->send.unacknowledged || quoted >= connection->send.next)
        return DROP(stack, out_of_window);
    if (error->error == EMSGSIZE) {
        int64_t before = connection->send.mss;
        ip_lower_path_mtu(stack, &error->remote.address, error->mtu);
        tcp_update_mss(connection);
        if (connection->send.mss < before && !tcp_is_opening(connection))
            tcp_resend_all(connection);
        tcp_raise(connection, 0);
    } else if (tcp_is_opening(connection)) {
        tcp_finish(connection, error->error);
    } else {
        connection->soft_error = error->error;
    }
}
