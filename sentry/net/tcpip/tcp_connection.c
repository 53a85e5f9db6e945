/* The table of connections, and how one begins, reports its events and ends. */
#include <errno.h>

#include "base/memory.h"
#include "sentry/net/tcpip/tcp.h"

#define CONNECTION_LIMIT 65536
#define LINGERING_LIMIT 16384
#define MIN_BUFFER (4 * KIB)

static uint64_t endpoints_hash(const struct ip_endpoint *local, const struct ip_endpoint *remote)
{
    return hash_bytes(local->port, remote, sizeof(*remote));
}

struct tcpip_connection *tcp_find(const struct tcpip *stack, const struct ip_endpoint *local,
                                  const struct ip_endpoint *remote)
{
    uint64_t hash = endpoints_hash(local, remote);
    map_for_each_match (connection, &stack->connections, hash, struct tcpip_connection, node)
        if (ip_endpoint_equal(&connection->local, local) && ip_endpoint_equal(&connection->remote, remote))
            return connection;
    return NULL;
}

static uint32_t buffer_size(uint32_t wanted)
{
    return wanted ? MIN(MAX(wanted, MIN_BUFFER), TCPIP_MAX_BUFFER) : TCPIP_DEFAULT_BUFFER;
}

struct tcpip_options tcp_complete_options(const struct tcpip_options *options)
{
    struct tcpip_options complete = *options;
    complete.send_buffer = buffer_size(options->send_buffer);
    complete.receive_buffer = buffer_size(options->receive_buffer);
    complete.keepalive_count = options->keepalive_count ? options->keepalive_count : 9;
    complete.syn_retries = options->syn_retries ? options->syn_retries : 6;
    complete.max_segment = options->max_segment ? options->max_segment : UINT16_MAX;
    complete.keepalive_idle = options->keepalive_idle > 0 ? options->keepalive_idle : 7200 * SECOND;
    complete.keepalive_interval = options->keepalive_interval > 0 ? options->keepalive_interval : 75 * SECOND;
    complete.user_timeout = options->user_timeout > 0 ? options->user_timeout : TIME_NEVER;
    return complete;
}

struct tcpip_connection *tcp_create(struct tcpip *stack, const struct ip_endpoint *local,
                                    const struct ip_endpoint *remote, const struct tcpip_options *options,
                                    uint32_t initial_sequence)
{
    struct tcpip_connection *connection =
        stack->connections.count < CONNECTION_LIMIT ? memory_alloc(sizeof(*connection)) : NULL;
    if (!connection) {
        DROP(stack, no_memory);
        return NULL;
    }
    int64_t now = tcpip_now(stack), first = initial_sequence;
    *connection = (struct tcpip_connection){
        .stack = stack,
        .local = *local,
        .remote = *remote,
        .state = TCP_SYN_SENT,
        .options = tcp_complete_options(options),
        .send = {.unacknowledged = first,
                 .base = first + 1,
                 .next = first + 1,
                 .corked_until = TIME_NEVER,
                 .progress_at = now},
        .receive = {.fin = INT64_MAX, .ack_at = TIME_NEVER, .heard_at = now},
        .recovery = {.threshold = INT32_MAX, .timer_from = now, .reorder_at = TIME_NEVER},
        .timer.expire = tcp_timer_expired,
    };
    list_init(&connection->pending_link);
    list_init(&connection->scoreboard.flights.members);
    pool_add(&stack->pools[connection->pool], &connection->pool_link);
    map_insert(&stack->connections, &connection->node, endpoints_hash(local, remote));
    tcp_update_mss(connection);
    stack->config.operations->hold_port(stack->config.context, local->port);
    return connection;
}

static void move_to_pool(struct tcpip_connection *connection, enum tcp_pool pool)
{
    pool_remove(&connection->stack->pools[connection->pool], &connection->pool_link);
    pool_add(&connection->stack->pools[pool], &connection->pool_link);
    connection->pool = pool;
}

void tcp_join_pool(struct tcpip_connection *connection, enum tcp_pool pool)
{
    struct pool *members = &connection->stack->pools[pool];
    move_to_pool(connection, pool);
    if (pool != TCP_POOL_ORDINARY && members->count > LINGERING_LIMIT)
        tcp_abandon(list_first(&members->members, struct tcpip_connection, pool_link));
}

void tcp_raise(struct tcpip_connection *connection, unsigned events)
{
    struct tcpip *stack = connection->stack;
    connection->events |= events;
    if (list_empty(&connection->pending_link))
        list_append(&stack->pending, &connection->pending_link);
    if (!stack->flush_timer.armed)
        timer_arm(stack->config.timers, &stack->flush_timer, 0);
}

/* Frees all buffers but the unread data. Call before the state changes. */
static void stop_transfer(struct tcpip_connection *connection)
{
    const struct tcpip_config *config = &connection->stack->config;
    if (!tcp_is_over(connection))
        config->operations->release_port(config->context, connection->local.port);
    connection->send.base = tcp_data_end(&connection->send);
    tcp_buffer_free(connection->stack, &connection->send.ring);
    scoreboard_clear(&connection->scoreboard);
    ranges_free(&connection->receive.ahead);
    if (!connection->held || !connection->receive.unread)
        tcp_buffer_free(connection->stack, &connection->receive.ring);
}

void tcp_enter_time_wait(struct tcpip_connection *connection)
{
    stop_transfer(connection);
    connection->state = TCP_TIME_WAIT;
    connection->send.progress_at = tcpip_now(connection->stack);
    tcp_join_pool(connection, TCP_POOL_TIME_WAIT);
    tcp_raise(connection, TCPIP_CLOSED);
}

void tcp_finish(struct tcpip_connection *connection, int error)
{
    tcp_raise(connection, tcp_is_over(connection) ? 0 : TCPIP_CLOSED | TCPIP_PEER_CLOSED);
    if (connection->state == TCP_CLOSE)
        return;
    stop_transfer(connection);
    connection->state = TCP_CLOSE;
    connection->error = error;
    move_to_pool(connection, TCP_POOL_ORDINARY);
    map_remove(&connection->stack->connections, &connection->node);
    timer_cancel(connection->stack->config.timers, &connection->timer);
}

void tcp_reset(struct tcpip_connection *connection, int error)
{
    if (!tcp_is_over(connection) && connection->state != TCP_SYN_SENT)
        tcp_send_reset(connection);
    tcp_finish(connection, error);
}

void tcp_abandon(struct tcpip_connection *connection)
{
    connection->stack->counters.bytes_abandoned += connection->send.ring.size;
    tcp_reset(connection, 0);
}

void tcpip_reset_all(struct tcpip *stack, int error)
{
    /* Each connection moves to the end of the ordinary pool, where it may be visited again. */
    for (size_t i = 0; i < TCP_POOL_COUNT; i++) {
        list_for_each_safe (connection, &stack->pools[i].members, struct tcpip_connection, pool_link) {
            if (i == TCP_POOL_ORPHAN)
                tcp_abandon(connection);
            else if (!tcp_is_over(connection))
                tcp_reset(connection, error);
        }
    }
}

/* The connection must be in TCP_CLOSE. */
static void connection_free(struct tcpip_connection *connection)
{
    tcp_buffer_free(connection->stack, &connection->receive.ring);
    pool_remove(&connection->stack->pools[connection->pool], &connection->pool_link);
    list_remove(&connection->pending_link);
    memory_free(connection);
}

static void report_events(struct tcpip_connection *connection)
{
    unsigned events = connection->events;
    int error = connection->error;
    connection->events = 0;
    connection->error = 0;
    if (connection->handler)
        connection->handler(connection->owner, events, error);
}

void tcpip_flush(struct tcpip *stack)
{
    while (!list_empty(&stack->pending)) {
        struct tcpip_connection *connection =
            list_first(&stack->pending, struct tcpip_connection, pending_link);
        /*
         * The owner is notified first, so that its reply and the room that it frees go out with the
         * acknowledgement.
         */
        while (connection->events)
            report_events(connection);
        list_remove(&connection->pending_link);
        if (connection->state == TCP_CLOSE && !connection->held)
            connection_free(connection);
        else
            tcp_output(connection);
    }
    timer_cancel(stack->config.timers, &stack->flush_timer);
}

void tcp_forget_all(struct tcpip *stack)
{
    for (size_t i = 0; i < TCP_POOL_COUNT; i++) {
        list_for_each_safe (connection, &stack->pools[i].members, struct tcpip_connection, pool_link) {
            tcp_finish(connection, 0);
            connection_free(connection);
        }
    }
    map_destroy(&stack->connections);
}
