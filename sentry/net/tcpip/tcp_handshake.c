/*
 * Opening connections, from either end. Half-open ones are kept up to a limit, and cookies serve beyond it.
 */
#include <errno.h>

#include "sentry/net/tcpip/tcp.h"

#define HASTENED_SYN_DELAY (10 * MILLISECOND)
#define HALF_OPEN_LIMIT 1024
/* Fast enough to stay ahead of what an earlier connection between the same endpoints can have sent. */
#define SEQUENCE_TICK 64

/* RFC 6528. */
static uint32_t initial_sequence(const struct tcpip *stack, const struct ip_endpoint *local,
                                 const struct ip_endpoint *remote)
{
    return tcpip_secret_hash(stack, SECRET_SEQUENCE, local, remote, 0) +
           (uint32_t)(tcpip_now(stack) / SEQUENCE_TICK);
}

static uint32_t timestamp_offset(const struct tcpip *stack, const struct ip_endpoint *local,
                                 const struct ip_endpoint *remote)
{
    return tcpip_secret_hash(stack, SECRET_TIMESTAMP, local, remote, 0);
}

uint32_t tcp_timestamp(const struct tcpip *stack, uint32_t offset)
{
    return (uint32_t)(tcpip_now(stack) / MILLISECOND) + offset;
}

/*
 * Builds our SYN with every option that we support, but no sequence number. `options` has its defaults filled
 * in.
 */
static struct tcp_segment make_syn(const struct tcpip *stack, const struct ip_endpoint *local,
                                   const struct ip_endpoint *remote, const struct tcpip_options *options)
{
    size_t mss = stack->config.mtu - ip_header_size(&local->address) - sizeof(struct tcp_header);
    return (struct tcp_segment){
        .local = *local,
        .remote = *remote,
        .flags = SEGMENT_SYN,
        .window = MIN(options->receive_buffer, UINT16_MAX),
        .offer = {.mss = MIN(mss, options->max_segment),
                  .scaling = true,
                  .scale = TCP_RECEIVE_SCALE,
                  .sack = true},
        .has_timestamp = true,
        .timestamp = tcp_timestamp(stack, timestamp_offset(stack, local, remote)),
    };
}

/* Turns our SYN into a SYN-ACK, which may offer only the options that the peer's SYN did. */
static void answer_syn(struct tcp_segment *ours, const struct tcp_segment *theirs)
{
    ours->flags |= SEGMENT_ACK;
    ours->acknowledgement = theirs->sequence + 1;
    ours->offer.scaling = theirs->offer.scaling;
    ours->offer.sack = theirs->offer.sack;
    ours->has_timestamp = theirs->has_timestamp;
    ours->timestamp_echo = theirs->timestamp;
}

void tcp_send_syn(struct tcpip_connection *connection)
{
    struct tcpip *stack = connection->stack;
    struct tcp_segment syn = make_syn(stack, &connection->local, &connection->remote, &connection->options);
    syn.sequence = connection->send.unacknowledged;
    if (connection->state == TCP_SYN_RECV)
        answer_syn(&syn, &(struct tcp_segment){.sequence = connection->receive.next - 1,
                                               .offer = connection->peer,
                                               .has_timestamp = connection->timestamps,
                                               .timestamp = connection->receive.timestamp});
    connection->send.sent_at = tcpip_now(stack);
    connection->scoreboard.transmissions++;
    tcp_segment_send(stack, &syn, &connection->options);
    tcp_schedule(connection);
}

/* Data on a SYN is left for the peer to send again. */
static void take_syn(struct tcpip_connection *connection, const struct tcp_segment *syn)
{
    struct tcp_receiver *receive = &connection->receive;
    connection->state = TCP_SYN_RECV;
    connection->peer = syn->offer;
    connection->timestamps = syn->has_timestamp;
    connection->timestamp_offset = timestamp_offset(connection->stack, &syn->local, &syn->remote);
    receive->next = receive->acknowledged = syn->sequence + 1;
    receive->edge = receive->next + MIN(connection->options.receive_buffer, UINT16_MAX);
    receive->offered_edge = receive->edge;
    receive->timestamp = syn->timestamp;
    receive->timestamp_at = tcpip_now(connection->stack);
}

/* `window` is in bytes. */
static void establish(struct tcpip_connection *connection, const struct tcp_segment *segment, int64_t window)
{
    struct tcp_sender *send = &connection->send;
    struct tcp_recovery *recovery = &connection->recovery;
    int64_t now = tcpip_now(connection->stack);
    if (connection->scoreboard.transmissions == 1)
        tcp_measure_rtt(recovery, now - send->sent_at);
    connection->state = TCP_ESTABLISHED;
    connection->connected = true;
    connection->receive.heard_at = connection->receive.data_at = now;
    send->unacknowledged = send->next;
    send->edge = send->next + window;
    send->edge_sequence = segment->sequence;
    send->largest_window = window;
    tcp_update_mss(connection);
    recovery->window = (recovery->retries > 1 ? 1 : TCP_INITIAL_SEGMENTS) * send->mss;
    recovery->retries = recovery->backoff = 0;
    tcp_raise(connection, connection->held ? TCPIP_CONNECTED | TCPIP_WRITABLE : 0);
}

/* Timestamps keep the old connection's segments out of the new one, once their clock has moved on. */
static bool can_replace(const struct tcpip_connection *old)
{
    return old->state == TCP_TIME_WAIT && old->timestamps &&
           tcpip_now(old->stack) - old->send.progress_at >= SECOND;
}

int tcpip_connect(struct tcpip *stack, const struct ip_endpoint *local, const struct ip_endpoint *remote,
                  const struct tcpip_options *options, struct tcpip_connection **out)
{
    struct ip_endpoint source = *local;
    if (!ip_is_peer(stack, &remote->address))
        return -ENETUNREACH;
    int err = ip_complete_source(stack, &remote->address, &source.address);
    if (err)
        return err;
    struct tcpip_connection *old = tcp_find(stack, &source, remote);
    if (old && !can_replace(old))
        return -EADDRNOTAVAIL;
    if (old)
        tcp_finish(old, 0);
    struct tcpip_connection *connection =
        tcp_create(stack, &source, remote, options, initial_sequence(stack, &source, remote));
    if (!connection)
        return -ENOBUFS;
    connection->held = true;
    tcp_send_syn(connection);
    *out = connection;
    return 0;
}

/*
 * The peer has an earlier connection between the same endpoints in TIME_WAIT, which the reset will end. As on
 * Linux, the second SYN then does not wait for its whole timeout.
 */
static void hasten_syn(struct tcpip_connection *connection)
{
    struct tcp_recovery *recovery = &connection->recovery;
    if (recovery->retries)
        return;
    int64_t sooner = tcpip_now(connection->stack) + HASTENED_SYN_DELAY - tcp_rto(recovery);
    recovery->timer_from = MIN(recovery->timer_from, sooner);
    tcp_schedule(connection);
}

void tcp_syn_sent_input(struct tcpip_connection *connection, const struct tcp_segment *segment)
{
    bool acknowledges = segment->flags & SEGMENT_ACK;
    if (acknowledges && segment->acknowledgement != connection->send.next) {
        DROP(connection->stack, bad_acknowledgement);
        hasten_syn(connection);
        return tcp_segment_refuse(connection->stack, segment);
    }
    if (acknowledges && segment->flags & SEGMENT_RST)
        return tcp_finish(connection, ECONNREFUSED);
    if (!(segment->flags & SEGMENT_SYN))
        return DROP(connection->stack, out_of_window);
    take_syn(connection, segment);
    if (!acknowledges)
        return tcp_send_syn(connection); /* both ends are opening at once */
    establish(connection, segment, segment->window);
    connection->receive.ack_now = true;
}

/*
 * Returns the listener if it has room for the segment's connection. Otherwise refuses or drops the segment,
 * and returns NULL.
 */
static struct tcpip_listener *admit(struct tcpip *stack, const struct tcp_segment *segment, bool *absent)
{
    struct tcpip_listener *listener =
        stack->config.operations->find_listener(stack->config.context, &segment->local, &segment->remote);
    *absent = !listener;
    if (!listener) {
        DROP(stack, no_port);
        tcp_segment_refuse(stack, segment);
    } else if (listener->queued > listener->backlog) {
        DROP(stack, backlog);
        return NULL;
    }
    return listener;
}

bool tcp_complete_handshake(struct tcpip_connection *connection, const struct tcp_segment *segment)
{
    int64_t window = (int64_t)segment->window << (segment->flags & SEGMENT_SYN ? 0 : connection->peer.scale);
    if (segment->acknowledgement != connection->send.next) {
        DROP(connection->stack, bad_acknowledgement);
        tcp_segment_refuse(connection->stack, segment);
        return false;
    }
    if (connection->held) {
        establish(connection, segment, window);
        return true;
    }
    bool absent;
    struct tcpip_listener *listener = admit(connection->stack, segment, &absent);
    if (absent)
        tcp_finish(connection, 0);
    if (!listener)
        return false;
    establish(connection, segment, window);
    tcp_join_pool(connection, TCP_POOL_ORDINARY);
    connection->held = true;
    listener->established(listener, connection);
    return connection->state != TCP_CLOSE;
}

static struct tcpip_connection *open_half(struct tcpip *stack, const struct tcpip_listener *listener,
                                          const struct tcp_segment *syn, uint32_t sequence)
{
    struct tcpip_connection *connection =
        tcp_create(stack, &syn->local, &syn->remote, &listener->options, sequence);
    if (connection) {
        take_syn(connection, syn);
        tcp_join_pool(connection, TCP_POOL_HALF_OPEN);
    }
    return connection;
}

static void input_syn(struct tcpip *stack, const struct tcp_segment *syn)
{
    bool absent;
    const struct tcpip_listener *listener = admit(stack, syn, &absent);
    if (!listener)
        return;
    if (stack->pools[TCP_POOL_HALF_OPEN].count < HALF_OPEN_LIMIT) {
        struct tcpip_connection *connection =
            open_half(stack, listener, syn, initial_sequence(stack, &syn->local, &syn->remote));
        if (connection)
            tcp_send_syn(connection);
        return;
    }
    struct tcpip_options options = tcp_complete_options(&listener->options);
    struct tcp_segment reply = make_syn(stack, &syn->local, &syn->remote, &options);
    answer_syn(&reply, syn);
    tcp_cookie_encode(stack, syn, &reply);
    tcp_segment_send(stack, &reply, &options);
}

static struct tcpip_connection *input_cookie(struct tcpip *stack, const struct tcp_segment *ack)
{
    bool absent;
    const struct tcpip_listener *listener = admit(stack, ack, &absent);
    if (!listener)
        return NULL;
    struct tcp_segment syn;
    if (!tcp_cookie_decode(stack, ack, &syn)) {
        /* No reset: this may be a real peer whose first segment, the only one that proves it, was lost. */
        DROP(stack, bad_cookie);
        return NULL;
    }
    stack->counters.cookies_accepted++;
    return open_half(stack, listener, &syn, (uint32_t)(ack->acknowledgement - 1));
}

struct tcpip_connection *tcp_listen_input(struct tcpip *stack, const struct tcp_segment *segment)
{
    uint8_t control = segment->flags & (SEGMENT_SYN | SEGMENT_ACK | SEGMENT_RST);
    if (control == SEGMENT_ACK && tcpip_now(stack) < stack->cookies_valid_until)
        return input_cookie(stack, segment);
    if (control == SEGMENT_SYN) {
        input_syn(stack, segment);
    } else {
        DROP(stack, no_port);
        tcp_segment_refuse(stack, segment);
    }
    return NULL;
}
