/*
 * TCP sockets: Linux's semantics for the socket calls (net/ipv4/tcp.c), independent of how the bytes travel.
 * A connected socket owns one connection of one transport (transport.h). A listener accepts from all
 * transports.
 */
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
    /* Stored for getsockopt() only: no transport acts on them. */
    int quick_ack, defer_accept, fast_open, fin_timeout, window_clamp, unsent_low_water;
};

struct tcp_socket {
    struct inet_socket inet;
    struct tcp_settings settings;
    const struct transport *transport; /* NULL without a connection */
    void *connection;                  /* the transport's own state */
    bool connecting;                   /* connect() has not reported the outcome yet */

    size_t backlog, accept_count;
    bool has_veth_port; /* a listener that has claimed its port on the veth */
    struct list accept_queue;
    struct list pending_connects; /* loopback connections for which the queue has no room */

    struct list queue_link;   /* in `accept_queue`, `pending_connects` or the TIME_WAIT list */
    int64_t time_wait_expiry; /* nonzero in TIME_WAIT, where the closed socket only keeps its port */
};

extern const struct socket_option tcp_options[];

static inline struct tcp_socket *tcp_from(struct socket *socket)
{
    return container_of(socket, struct tcp_socket, inet.socket);
}

int tcp_socket_create(int family, struct socket **out);
/* Fills `info`, its state included. Returns how many bytes the peer has not acknowledged. */
size_t tcp_socket_describe(const struct tcp_socket *tcp, struct tcp_info *info);
/* The transport's status, or all zero without a connection. */
struct stream_status tcp_socket_status(const struct tcp_socket *tcp);

/* For transports. */

/* NULL if nobody listens there. */
struct tcp_socket *tcp_socket_find_listener(const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote);
bool tcp_socket_has_room(const struct tcp_socket *listener);
/*
 * Creates a socket that owns an established connection, and adds it to the accept queue. NULL without memory.
 */
struct tcp_socket *tcp_socket_spawn(struct tcp_socket *listener, const struct transport *transport,
                                    void *connection, const struct ip_endpoint *local,
                                    const struct ip_endpoint *remote);
/* Reports a connection's events to its socket, which is `owner`. It is a tcpip_event_handler. */
void tcp_socket_notify(void *owner, unsigned events, int error);

/* tcp_transfer.c */

ssize_t tcp_socket_send(struct caller *caller, struct socket *socket, struct socket_message *message);
ssize_t tcp_socket_receive(struct socket *socket, struct socket_message *message);
uint32_t tcp_socket_poll(struct socket *socket);
long tcp_socket_measure(struct socket *socket, unsigned request);
