/*
 * TCP's timers. A connection's deadlines follow from its state, and its one timer is never later than the
 * earliest of them. The timer is not postponed: one needless wake-up is cheaper than moving it for every
 * segment. Each action must postpone its own deadline. An idle connection has no deadline.
 */
#include <errno.h>

#include "sentry/net/tcpip/tcp.h"

#define TAIL_PROBES 3
#define PROBE_MARGIN (2 * MILLISECOND)
#define LINGER_TIME (60 * SECOND)
#define TRIM_DELAY SECOND

static bool is_transferring(const struct tcpip_connection *connection)
{
    return connection->connected && !tcp_is_over(connection);
}

static bool has_queued(const struct tcpip_connection *connection)
{
    return connection->send.unacknowledged < tcp_queue_end(&connection->send);
}

static void time_out(struct tcpip_connection *connection, int64_t now)
{
    tcp_finish(connection, connection->soft_error ? connection->soft_error : ETIMEDOUT);
}

static int64_t user_deadline(const struct tcpip_connection *connection)
{
    if (!has_queued(connection))
        return TIME_NEVER;
    return time_add(connection->send.progress_at, connection->options.user_timeout);
}

static int64_t linger_deadline(const struct tcpip_connection *connection)
{
    if (connection->pool == TCP_POOL_ORPHAN && connection->state == TCP_FIN_WAIT2 &&
        connection->options.fin_timeout)
        return connection->send.progress_at + connection->options.fin_timeout;
    bool lingers = connection->pool == TCP_POOL_ORPHAN || connection->pool == TCP_POOL_TIME_WAIT;
    return lingers ? connection->send.progress_at + LINGER_TIME : TIME_NEVER;
}

static void stop_lingering(struct tcpip_connection *connection, int64_t now)
{
    tcp_abandon(connection);
}

static int64_t cork_deadline(const struct tcpip_connection *connection)
{
    return connection->send.corked_until > 0 ? connection->send.corked_until : TIME_NEVER;
}

static void uncork(struct tcpip_connection *connection, int64_t now)
{
    connection->send.corked_until = 0;
}

/* With data queued and none sent, this is the persist timer. */
static int64_t retransmit_deadline(const struct tcpip_connection *connection)
{
    const struct tcp_sender *send = &connection->send;
    if (!has_queued(connection) ||
        (send->unacknowledged == send->next && cork_deadline(connection) != TIME_NEVER))
        return TIME_NEVER;
    return connection->recovery.timer_from + tcp_rto(&connection->recovery);
}

static int retry_limit(const struct tcpip_connection *connection)
{
    if (!tcp_is_opening(connection))
        return connection->options.user_timeout == TIME_NEVER ? TCPIP_DATA_RETRIES : UINT8_MAX + 1;
    return connection->held ? connection->options.syn_retries : TCPIP_SYN_ACK_RETRIES;
}

static void count_up(uint8_t *count)
{
    *count += *count < UINT8_MAX;
}

static void retransmit(struct tcpip_connection *connection, int64_t now)
{
    struct tcp_recovery *recovery = &connection->recovery;
    if (recovery->retries >= retry_limit(connection))
        return time_out(connection, now);
    count_up(&recovery->retries);
    recovery->timer_from = now;
    if (connection->send.unacknowledged == connection->send.next) {
        count_up(&recovery->window_probes);
        return tcp_send_probe(connection);
    }
    count_up(&recovery->backoff);
    connection->stack->counters.timeouts++;
    connection->stack->counters.syn_retransmissions += tcp_is_opening(connection);
    if (tcp_is_opening(connection))
        tcp_send_syn(connection);
    else
        tcp_recover_from_timeout(connection);
}

static int64_t reorder_deadline(const struct tcpip_connection *connection)
{
    return connection->recovery.reorder_at;
}

/* Unlike RFC 8985's, probes go on during recovery, where a lost retransmission would cost a whole timeout. */
static int64_t probe_deadline(const struct tcpip_connection *connection)
{
    const struct tcp_recovery *recovery = &connection->recovery;
    const int64_t *bytes = connection->scoreboard.bytes;
    if (!connection->peer.sack || !bytes[FLIGHT_OUTSTANDING] || !recovery->rtt || recovery->retries ||
        recovery->tail_probes == TAIL_PROBES || connection->send.edge <= connection->send.unacknowledged)
        return TIME_NEVER;
    bool ack_may_wait = recovery->phase == TCP_CA_Open && bytes[FLIGHT_OUTSTANDING] <= connection->send.mss;
    int64_t delay = 2 * recovery->rtt + PROBE_MARGIN + (ack_may_wait ? 2 * TCP_ACK_DELAY : 0);
    return recovery->probe_from + (delay << recovery->tail_probes);
}

static void probe_tail(struct tcpip_connection *connection, int64_t now)
{
    struct tcp_recovery *recovery = &connection->recovery;
    recovery->tail_probes++;
    if (recovery->phase == TCP_CA_Open)
        recovery->probe_end = connection->send.next;
    connection->stack->counters.loss_probes++;
    tcp_send_tail(connection);
}

static int64_t ack_deadline(const struct tcpip_connection *connection)
{
    return connection->receive.ack_at;
}

static void send_delayed_ack(struct tcpip_connection *connection, int64_t now)
{
    connection->receive.interactive = false;
    tcp_send_ack(connection);
}

static int64_t keepalive_deadline(const struct tcpip_connection *connection)
{
    if (!connection->options.keepalive || !is_transferring(connection) || has_queued(connection))
        return TIME_NEVER;
    if (connection->keepalive_probes)
        return time_add(connection->keepalive_at, connection->options.keepalive_interval);
    return time_add(connection->receive.heard_at, connection->options.keepalive_idle);
}

static void keep_alive(struct tcpip_connection *connection, int64_t now)
{
    const struct tcpip_options *options = &connection->options;
    bool dead =
        options->user_timeout == TIME_NEVER
            ? connection->keepalive_probes >= options->keepalive_count
            : connection->keepalive_probes && now - connection->receive.heard_at >= options->user_timeout;
    if (dead)
        return tcp_reset(connection, ETIMEDOUT);
    count_up(&connection->keepalive_probes);
    connection->keepalive_at = now;
    tcp_send_probe(connection);
}

static bool is_spare(const struct ring *ring)
{
    return ring->capacity && !ring->size;
}

static int64_t trim_deadline(const struct tcpip_connection *connection)
{
    if (!is_spare(&connection->send.ring) && !is_spare(&connection->receive.ring))
        return TIME_NEVER;
    return MAX(connection->send.sent_at, connection->receive.data_at) + TRIM_DELAY;
}

static void trim_buffers(struct tcpip_connection *connection, int64_t now)
{
    if (is_spare(&connection->send.ring))
        tcp_buffer_free(connection->stack, &connection->send.ring);
    if (is_spare(&connection->receive.ring))
        tcp_buffer_free(connection->stack, &connection->receive.ring);
}

static const struct duty {
    int64_t (*deadline)(const struct tcpip_connection *connection);
    void (*act)(struct tcpip_connection *connection, int64_t now);
} duties[] = {
    {user_deadline, time_out},
    {linger_deadline, stop_lingering},
    {reorder_deadline, tcp_detect_losses},
    {retransmit_deadline, retransmit},
    {probe_deadline, probe_tail},
    {cork_deadline, uncork},
    {ack_deadline, send_delayed_ack},
    {keepalive_deadline, keep_alive},
    {trim_deadline, trim_buffers},
};

void tcp_schedule(struct tcpip_connection *connection)
{
    if (connection->state == TCP_CLOSE)
        return;
    int64_t earliest = TIME_NEVER;
    for (size_t i = 0; i < ARRAY_SIZE(duties); i++) {
        int64_t deadline = duties[i].deadline(connection);
        earliest = MIN(earliest, deadline);
    }
    if (!connection->timer.armed || earliest < connection->timer.deadline)
        timer_arm(connection->stack->config.timers, &connection->timer, earliest);
}

void tcp_timer_expired(struct timer *timer)
{
    struct tcpip_connection *connection = container_of(timer, struct tcpip_connection, timer);
    int64_t now = tcpip_now(connection->stack);
    for (size_t i = 0; i < ARRAY_SIZE(duties) && connection->state != TCP_CLOSE; i++)
        if (duties[i].deadline(connection) <= now)
            duties[i].act(connection, now);
    tcp_output(connection);
}
