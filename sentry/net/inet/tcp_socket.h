/* TCP sockets: Linux's rules for the calls, over any transport. One listener accepts from all transports. */
#pragma once

#include <netinet/tcp.h>

#include "sentry/net/inet/inet.h"
#include "sentry/net/inet/transport.h"

#define TCP_DEFAULT_RECEIVE_BUFFER (128 * KIB)
#define TCP_DEFAULT_SEND_BUFFER (1920 * KIB)
#define TCP_MAX_TIME_WAITS 8192

/* Times are in seconds, but for `user_timeout` in milliseconds. */
struct tcp_settings {
    int no_delay, cork, max_segment, syn_retries, user_timeout;
    int keepalive_idle, keepalive_interval, keepalive_count;
    /* Hints, which no transport needs. */
    int quick_ack, defer_accept, fast_open, fin_timeout, window_clamp, unsent_low_water;
};

struct tcp_socket {
    struct inet_socket inet;
    struct tcp_settings settings;
    const struct transport *transport; /* NULL without a connection */
    void *connection;                  /* the transport's */
    bool connecting;                   /* connect() has not reported the outcome yet */

    size_t backlog, accept_count;
    bool has_veth_port; /* it listens, and holds its port on the packet link */
    struct list accept_queue;
    struct list pending_connects; /* loopback connections for which the queue has no room */

    struct list queue_link;   /* in a listener's `accept_queue` or `callers`, or among those in TIME_WAIT */
    int64_t time_wait_expiry; /* not zero in TIME_WAIT, where the closed socket only holds its port */
};

extern const struct socket_option tcp_options[];

static inline struct tcp_socket *tcp_from(struct socket *socket)
{
    return container_of(socket, struct tcp_socket, inet.socket);
}

int tcp_socket_create(int family, struct socket **out);
/* Fills `info`, its state included. Returns how many bytes the peer has not acknowledged. */
size_t tcp_socket_describe(const struct tcp_socket *tcp, struct tcp_info *info);
/* All zero without a connection. */
struct stream_status tcp_socket_status(const struct tcp_socket *tcp);

/* For transports. */

/* NULL if nobody listens there. */
struct tcp_socket *tcp_socket_find_listener(const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote);
bool tcp_socket_has_room(const struct tcp_socket *listener);
/* Queues a socket for an established connection, which is then that socket's. NULL without memory. */
struct tcp_socket *tcp_socket_spawn(struct tcp_socket *listener, const struct transport *transport,
                                    void *connection, const struct ip_endpoint *local,
                                    const struct ip_endpoint *remote);
/* As a tcpip_event_handler, whose owner is the socket. */
void tcp_socket_notify(void *owner, unsigned events, int error);

/* tcp_transfer.c */

ssize_t tcp_socket_send(struct caller *caller, struct socket *socket, struct socket_message *message);
ssize_t tcp_socket_receive(struct socket *socket, struct socket_message *message);
uint32_t tcp_socket_poll(struct socket *socket);
long tcp_socket_measure(struct socket *socket, unsigned request);
