/*
 * The transport between sockets of the sandbox. There are no packets: a sender fills its receiver's buffer.
 */
#include "base/loop.h"
#include "base/memory.h"
#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/socket/stream_buffer.h"

/* What the timestamp option takes of a segment. */
#define OPTION_BYTES 12
/* Linux copies a write in pieces of this size, and takes nothing of a piece in which it meets a fault. */
#define COPY_PIECE_BYTES (32 * KIB)
/* Credit fills a buffer no further, which bounds the memory that it can come to need. */
#define MAX_CREDITED_BYTES (64 * KIB)

/* One end of a connection. */
struct end {
    struct tcp_socket *tcp;
    struct end *peer; /* NULL until the listener has room, and once either end is closed or reset */
    struct stream_buffer received;
    bool connected, finished, peer_finished, over;
    bool finished_first;
    size_t segment_size; /* the smaller that the two ends offered in the handshake */
    size_t held;        /* bytes at the end of `received` that the peer's cork or MSG_MORE still holds back */
    struct timer timer; /* gives up on the handshake, or later releases `held` */

    /* For TCP_INFO. The times of data are by the coarse clock, which costs next to nothing. */
    int64_t started_at, handshake_time, sent_at, received_at;

    /* The urgent byte stays in the buffer, `mark` bytes from its front, until a read passes it. */
    bool marked, urgent_unread;
    size_t mark;
};

static int loopback_select_source(struct audit_actor actor, const struct ip_address *destination,
                                  struct ip_address *out)
{
    if (ip_address_is_v4(destination) &&
        (ip_address_is_loopback(destination) || interfaces_is_group(destination)))
        *out = IP_ADDRESS_V4(127, 0, 0, 1);
    else
        *out = ip_address_is_multicast(destination) ? (struct ip_address){{[15] = 1}} : *destination;
    return 0;
}

static int loopback_send_datagram(struct udp_socket *udp, const struct tcpip_datagram *datagram)
{
    struct tcpip_datagram sent = *datagram;
    if (ip_address_is_any(&sent.local.address))
        loopback_select_source(udp->inet.actor, &sent.remote.address, &sent.local.address);
    traffic_count(&loopback_traffic, sent.size);
    udp_socket_loop_back(udp, &sent);
    return 0;
}

/* Counts segments that `from` sends and `to` receives. Either is NULL if there is no socket at that end. */
static void count_segments(struct end *from, struct end *to, uint32_t count)
{
    const struct end *either = from ? from : to;
    size_t version = !ip_address_is_v4(&either->tcp->inet.remote.address);
    inet_counters.ip[version].sent += count;
    inet_counters.ip[version].received += count;
    inet_counters.tcp.segments_out += count;
    inet_counters.tcp.segments_in += count;
    if (from)
        from->tcp->statistics.segments_out += count;
    if (to)
        to->tcp->statistics.segments_in += count;
}

static size_t offered_segment_size(const struct tcp_socket *tcp)
{
    int limit = tcp->settings.max_segment;
    return limit ? (size_t)limit - OPTION_BYTES : TCP_LOOPBACK_SEGMENT;
}

/* Tells `end` that `size` more of the bytes in its buffer can be read. */
static void announce(struct end *end, size_t size)
{
    size_t segment = end->segment_size;
    uint32_t count = size <= segment ? 1 : (uint32_t)((size + segment - 1) / segment);
    count_segments(end->peer, end, count);
    inet_counters.tcp.data_segments_out += count;
    end->tcp->statistics.data_segments_in += count;
    end->received_at = clock_read(CLOCK_MONOTONIC_COARSE);
    if (end->peer) {
        end->peer->tcp->statistics.data_segments_out += count;
        end->peer->sent_at = end->received_at;
    }
    traffic_count(&loopback_traffic, size);
    tcp_socket_notify(end->tcp, TCPIP_READABLE, 0);
}

static void release_held(struct end *end)
{
    size_t size = end->held;
    if (!size)
        return;
    end->held = 0;
    loop_disarm(&end->timer);
    announce(end, size);
}

static void expire_cork(struct timer *timer)
{
    release_held(container_of(timer, struct end, timer));
}

static void finish(struct end *end, int error)
{
    loop_disarm(&end->timer);
    end->over = true;
    tcp_socket_notify(end->tcp, TCPIP_PEER_CLOSED | TCPIP_CLOSED, error);
}

/* Acts as if `end` had received a reset. */
static void reset(struct end *end)
{
    end->finished_first = false;
    end->received.ring.size -= end->held;
    end->held = 0;
    count_segments(NULL, end, 1);
    inet_counters.tcp.resets_out++;
    finish(end, !end->connected ? ECONNREFUSED : end->peer_finished ? EPIPE : ECONNRESET);
}

/* The two ends are the same for a socket that connects to itself. */
static void establish(struct end *client, struct end *server)
{
    loop_disarm(&client->timer);
    server->peer = client;
    client->peer = server;
    server->connected = client->connected = true;
    server->segment_size = client->segment_size =
        MIN(client->segment_size, offered_segment_size(server->tcp));
    server->timer.expire = client->timer.expire = expire_cork;
    server->handshake_time = client->handshake_time = clock_now() - client->started_at;
    server->sent_at = server->received_at = client->sent_at = client->received_at =
        clock_read(CLOCK_MONOTONIC_COARSE);
    server->tcp->statistics.segments_in++; /* the SYN */
    count_segments(server, client, 1);
    count_segments(client, server, 1);
    tcp_socket_notify(client->tcp, TCPIP_CONNECTED, 0);
}

static void admit(struct tcp_socket *listener, struct end *client)
{
    const struct inet_socket *inet = &client->tcp->inet;
    client->started_at = clock_now();
    struct end *server = memory_alloc(sizeof(*server));
    if (server)
        server->tcp = tcp_socket_spawn(listener, &loopback_transport, server, &inet->remote, &inet->local);
    if (!server || !server->tcp) {
        memory_free(server);
        return finish(client, ENOBUFS);
    }
    establish(client, server);
}

void loopback_resume(struct tcp_socket *listener)
{
    list_for_each_safe (client, &listener->pending_connects, struct tcp_socket, queue_link) {
        bool listening = listener->inet.socket.listening;
        if (listening && !tcp_socket_has_room(listener))
            return;
        if (listening && !tcp_filter_admits_syn(listener, &client->inet.remote, &client->inet.local))
            continue;
        struct end *end = client->connection;
        list_remove(&client->queue_link);
        if (listening)
            admit(listener, end);
        else
            reset(end);
    }
}

static void expire_handshake(struct timer *timer)
{
    struct end *end = container_of(timer, struct end, timer);
    list_remove(&end->tcp->queue_link);
    finish(end, ETIMEDOUT);
}

/* A connection that is not admitted at once waits as long as its SYN would be sent again. */
static void await_listener(struct end *end, struct tcp_socket *listener)
{
    const struct tcp_settings *settings = &end->tcp->settings;
    const struct inet_socket *inet = &end->tcp->inet;
    bool has_room = tcp_socket_has_room(listener);
    if (has_room && tcp_filter_admits_syn(listener, &inet->remote, &inet->local))
        return admit(listener, end);
    list_append(&listener->pending_connects, &end->tcp->queue_link);
    inet_counters.tcp.listen_overflows += !has_room;
    int64_t limit = settings->user_timeout ? settings->user_timeout * MILLISECOND
                                           : tcp_backoff_time(settings->syn_retries + 1);
    end->timer.expire = expire_handshake;
    loop_arm(&end->timer, clock_now() + limit);
}

static int loopback_connect(struct tcp_socket *tcp)
{
    struct inet_socket *inet = &tcp->inet;
    bool was_bound = inet->port;
    if (ip_address_is_any(&inet->local.address))
        loopback_select_source(inet->actor, &inet->remote.address, &inet->local.address);
    if (inet_ensure_port(inet) || ports_has_same_endpoints(inet))
        return -EADDRNOTAVAIL;
    struct end *end = memory_alloc(sizeof(*end));
    if (!end)
        return -ENOBUFS;
    end->tcp = tcp;
    end->segment_size = offered_segment_size(tcp);
    tcp->connection = end;

    count_segments(end, NULL, 1);
    struct tcp_socket *listener = tcp_socket_find_listener(&inet->remote, &inet->local);
    if (listener) {
        await_listener(end, listener);
    } else if (was_bound && ip_endpoint_equal(&inet->local, &inet->remote)) {
        end->started_at = clock_now();
        establish(end, end);
    } else {
        reset(end);
    }
    return 0;
}

/* Of what `end` has written, this much has reached the peer. The rest stands for its own send queue. */
static size_t peer_window(const struct end *end)
{
    const struct tcp_socket *peer = end->peer->tcp;
    return tcp_socket_window(peer, peer->inet.socket.settings.receive_buffer);
}

/* The receiver's buffer also serves as the sender's, so its capacity is that of both. */
static size_t capacity_toward_peer(const struct end *end)
{
    size_t buffer = (size_t)end->tcp->inet.socket.settings.send_buffer;
    size_t low_water = (unsigned)end->tcp->settings.unsent_low_water;
    return (low_water ? MIN(buffer, low_water) : buffer) + peer_window(end);
}

static bool is_writable(const struct end *end)
{
    return end->peer ? end->peer->received.ring.size <= capacity_toward_peer(end) / 3 * 2 : end->connected;
}

static size_t skipped_bytes(const struct end *end)
{
    return end->marked && !end->mark && !end->tcp->inet.socket.settings.urgent_inline;
}

/* A read stops at the urgent mark. */
static size_t readable_bytes(const struct end *end)
{
    return end->marked && end->mark ? end->mark : end->received.ring.size - end->held - skipped_bytes(end);
}

static struct stream_status loopback_status(const struct tcp_socket *tcp)
{
    const struct end *end = tcp->connection;
    return (struct stream_status){
        .conditions = (end->connected ? TCPIP_CONNECTED : 0) | (is_writable(end) ? TCPIP_WRITABLE : 0) |
                      (end->over ? TCPIP_CLOSED : 0),
        .unread = readable_bytes(end),
        .urgent = end->urgent_unread,
        .at_mark = end->marked && !end->mark,
    };
}

/* As in real TCP, the first write to a closed peer succeeds and provokes the reset. */
static ssize_t send_to_closed_peer(struct end *end, struct io *io)
{
    size_t size = MIN(io->left, TCP_LOOPBACK_SEGMENT);
    io_skip(io, size);
    reset(end);
    return (ssize_t)size;
}

static void mark_last_byte(struct end *end)
{
    ring_drop(&end->received.ring, skipped_bytes(end));
    end->marked = end->urgent_unread = true;
    end->mark = end->received.ring.size - 1;
}

/* Appends to the ring up to `size` bytes, which `io` has. */
static ssize_t copy_in(struct io *io, struct ring *ring, size_t size)
{
    ssize_t moved = io_get_ring(io, ring, size);
    if (moved <= 0 || (size_t)moved == size || !io->ranges)
        return moved;
    if (io_get(io, &(char){0}, 1) > 0) {
        io_rewind(io, 1);
        return moved;
    }
    size_t partial = (size_t)moved % COPY_PIECE_BYTES;
    io_rewind(io, partial);
    ring->size -= partial;
    return moved - (ssize_t)partial ?: -EFAULT;
}

/*
 * Announces `added` new bytes and those held before them. If `corked`, it holds back a last segment that is
 * not full, for at most a retransmission timeout.
 */
static void pass_on(struct end *to, size_t added, bool corked)
{
    size_t pending = to->held + added;
    to->held = corked ? pending % MIN(to->segment_size, peer_window(to->peer) / 2) : 0;
    if (!to->held)
        loop_disarm(&to->timer);
    else if (!to->timer.armed || to->held < pending)
        loop_arm(&to->timer, clock_now() + TCP_MIN_RTO);
    if (to->held < pending)
        announce(to, pending - to->held);
}

static void loopback_push(struct tcp_socket *tcp)
{
    const struct end *end = tcp->connection;
    if (end->peer)
        release_held(end->peer);
}

static ssize_t loopback_send(struct tcp_socket *tcp, struct io *io, int flags)
{
    struct end *end = tcp->connection, *peer = end->peer;
    if (!peer)
        return send_to_closed_peer(end, io);
    struct ring *ring = &peer->received.ring;
    size_t capacity = capacity_toward_peer(end);
    if (ring->size >= capacity)
        return -EAGAIN;
    ssize_t sent = copy_in(io, ring, MIN(io->left, capacity - ring->size));
    if (sent <= 0)
        return sent;
    if (flags & MSG_OOB && !io->left)
        mark_last_byte(peer);
    pass_on(peer, (size_t)sent, (tcp->settings.cork || flags & MSG_MORE) && !(flags & MSG_OOB));
    return sent;
}

static size_t loopback_credit(const struct tcp_socket *tcp)
{
    const struct end *end = tcp->connection;
    if (!end->peer || end->over || end->peer->over || socket_wants_timestamps(&end->peer->tcp->inet.socket))
        return 0;
    size_t capacity = MIN(capacity_toward_peer(end), MAX_CREDITED_BYTES);
    return capacity - MIN(capacity, end->peer->received.ring.size);
}

static void loopback_peek(struct tcp_socket *tcp, size_t size, struct iovec spans[2])
{
    const struct end *end = tcp->connection;
    ring_spans(&end->received.ring, skipped_bytes(end), MIN(size, readable_bytes(end)), spans);
}

static void loopback_consume(struct tcp_socket *tcp, size_t size)
{
    struct end *end = tcp->connection;
    bool was_blocked = end->peer && !is_writable(end->peer);
    stream_buffer_drop(&end->received, size + skipped_bytes(end));
    if (end->marked && end->mark)
        end->mark -= size;
    else
        end->marked = end->urgent_unread = false;
    if (was_blocked && is_writable(end->peer))
        tcp_socket_notify(end->peer->tcp, TCPIP_WRITABLE, 0);
}

static int loopback_take_urgent(struct tcp_socket *tcp, bool peek)
{
    struct end *end = tcp->connection;
    uint8_t byte;
    if (!end->urgent_unread)
        return -EINVAL;
    ring_peek(&end->received.ring, end->mark, &byte, 1);
    end->urgent_unread = peek;
    return byte;
}

/* A larger buffer at either end may have made room. */
static void loopback_configure(struct tcp_socket *tcp)
{
    const struct end *end = tcp->connection;
    if (end->peer && end->received.ring.size && is_writable(end->peer))
        tcp_socket_notify(end->peer->tcp, TCPIP_WRITABLE, 0);
    if (end->peer && end->peer->received.ring.size && is_writable(end))
        tcp_socket_notify(tcp, TCPIP_WRITABLE, 0);
}

static void loopback_shutdown(struct tcp_socket *tcp)
{
    struct end *end = tcp->connection, *peer = end->peer;
    loopback_push(tcp);
    count_segments(end, peer, 1);
    end->finished = true;
    end->finished_first = !end->peer_finished;
    if (end->peer_finished)
        finish(end, 0);
    if (!peer)
        return;
    peer->peer_finished = true;
    if (peer->finished)
        finish(peer, 0);
    else
        tcp_socket_notify(peer->tcp, TCPIP_PEER_CLOSED, 0);
}

static bool loopback_close(struct tcp_socket *tcp, bool abort)
{
    struct end *end = tcp->connection, *peer = end->peer;
    abort |= readable_bytes(end) > 0;
    if (peer)
        file_revoke_credits();
    inet_counters.tcp.established_resets += peer && !end->over && abort;
    if (peer && !end->over && abort)
        reset(peer);
    else if (peer && !end->finished)
        loopback_shutdown(tcp);
    if (peer && !peer->over && tcp->settings.fin_timeout < 0)
        reset(peer);
    if (peer)
        peer->peer = NULL;
    if (peer && !peer->over)
        tcp_socket_notify(peer->tcp, TCPIP_WRITABLE, 0);

    bool time_wait = end->finished_first && !abort;
    list_remove(&tcp->queue_link);
    loop_disarm(&end->timer);
    stream_buffer_free(&end->received);
    memory_free(end);
    return time_wait;
}

static uint8_t state_of(const struct end *end)
{
    if (end->over)
        return TCP_CLOSE;
    if (!end->connected)
        return TCP_SYN_SENT;
    return end->finished ? TCP_FIN_WAIT2 : end->peer_finished ? TCP_CLOSE_WAIT : TCP_ESTABLISHED;
}

static uint32_t milliseconds_since(int64_t time)
{
    return (uint32_t)((clock_read(CLOCK_MONOTONIC_COARSE) - time) / MILLISECOND);
}

/* Nothing is lost or in flight, so the only round trip that can be measured is the handshake. */
static size_t loopback_describe(const struct tcp_socket *tcp, struct tcp_info *info)
{
    const struct end *end = tcp->connection;
    info->tcpi_state = state_of(end);
    info->tcpi_snd_mss = info->tcpi_rcv_mss = info->tcpi_advmss = (uint32_t)end->segment_size;
    info->tcpi_pmtu = inet_mtu_toward(&tcp->inet.remote.address);
    info->tcpi_rcv_space = info->tcpi_rcv_ssthresh =
        (uint32_t)tcp_socket_window(tcp, tcp->inet.socket.settings.receive_buffer);
    info->tcpi_snd_ssthresh = INT32_MAX;
    info->tcpi_snd_cwnd = TCP_INITIAL_CWND;
    info->tcpi_rto = TCP_INITIAL_RTO / MICROSECOND;
    if (!end->connected)
        return 0;
    info->tcpi_rtt = (uint32_t)(end->handshake_time / MICROSECOND + 1);
    info->tcpi_rttvar = info->tcpi_rtt / 2;
    info->tcpi_rto = info->tcpi_rtt + TCP_MIN_RTO / MICROSECOND;
    info->tcpi_last_data_sent = milliseconds_since(end->sent_at);
    info->tcpi_last_data_recv = milliseconds_since(end->received_at);
    info->tcpi_last_ack_recv = MIN(info->tcpi_last_data_sent, info->tcpi_last_data_recv);
    if (!end->peer)
        return 0;
    info->tcpi_snd_cwnd = (uint32_t)(capacity_toward_peer(end) / info->tcpi_snd_mss + 1);
    size_t queued = end->peer->received.ring.size;
    return queued - MIN(queued - end->peer->held, peer_window(end));
}

const struct transport loopback_transport = {
    TRANSPORT_OPERATIONS(loopback),
    .push = loopback_push,
    .credit = loopback_credit,
    .take_urgent = loopback_take_urgent,
};
