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
#define TCP_DEFAULT_FIN_TIMEOUT 60
/* Linux's bounds on the retransmission timeout, and the timeout before a round trip has been measured. */
#define TCP_MIN_RTO (200 * MILLISECOND)
#define TCP_MAX_RTO (120 * SECOND)
#define TCP_INITIAL_RTO SECOND
#define TCP_INITIAL_CWND 10
/* The MSS of Linux's loopback. */
#define TCP_LOOPBACK_SEGMENT 65483

/* Times are in seconds, but for `user_timeout` in milliseconds. */
struct tcp_settings {
    int no_delay, cork, max_segment, syn_retries, user_timeout;
    int keepalive_idle, keepalive_interval, keepalive_count;
    int quick_ack, defer_accept, report_unread;
    int fin_timeout;                    /* -1 to reset a connection that is closed before its peer's FIN */
    int window_clamp, unsent_low_water; /* zero for none */
    int fast_open;                      /* without effect, as on a Linux whose net.ipv4.tcp_fastopen is 0 */
};

/* What TCP_INFO says of the current connection beyond the transport's describe(). */
struct tcp_statistics {
    uint64_t bytes_written, bytes_read;
    uint32_t segments_out, segments_in, data_segments_out, data_segments_in; /* on the loopback */
};

struct tcp_socket {
    struct inet_socket inet;
    struct tcp_settings settings;
    const struct transport *transport; /* NULL without a connection */
    void *connection;                  /* the transport's own state */
    bool connecting;                   /* connect() has not reported the outcome yet */

    struct tcp_statistics statistics;
    bool filtered;      /* the socket has a filter */
    size_t admitted;    /* of the unread bytes, those that the filter has passed or that came before it */
    int64_t arrived_at; /* of the latest data, in real time, if the socket wants timestamps */

    size_t backlog, accept_count, deferred_count;
    bool has_veth_port; /* a listener that has claimed its port on the veth */
    struct list accept_queue;
    struct list deferred;         /* connections that TCP_DEFER_ACCEPT keeps out of the queue */
    struct list pending_connects; /* loopback connections for which the queue has no room */

    struct list queue_link;         /* in one of a listener's lists, or in the TIME_WAIT list */
    struct tcp_socket *deferred_by; /* the listener, while the socket is in its `deferred` */
    int64_t time_wait_expiry;       /* nonzero in TIME_WAIT, where the closed socket only keeps its port */
    struct timer timer;             /* ends a deferral or TIME_WAIT */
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

/* tcp_options.c */

/* Appends Linux's whole `struct tcp_info`, which is longer than the C library's. */
void tcp_socket_put_info(const struct tcp_socket *tcp, struct buffer *out);
/* How long so many timeouts of a handshake take together, each twice as long as the last. */
int64_t tcp_backoff_time(int timeouts);

/* For transports. */

/* The receive buffer as far as TCP_WINDOW_CLAMP lets the peer fill it. */
static inline size_t tcp_socket_window(const struct tcp_socket *tcp, int buffer)
{
    return (size_t)(tcp->settings.window_clamp ? MIN(buffer, tcp->settings.window_clamp) : buffer);
}

/* NULL if nobody listens there. */
struct tcp_socket *tcp_socket_find_listener(const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote);
bool tcp_socket_has_room(const struct tcp_socket *listener);
/*
 * Creates a socket that owns an established connection, and gives it to the listener. NULL without memory.
 */
struct tcp_socket *tcp_socket_spawn(struct tcp_socket *listener, const struct transport *transport,
                                    void *connection, const struct ip_endpoint *local,
                                    const struct ip_endpoint *remote);
/* Reports a connection's events to its socket, which is `owner`. It is a tcpip_event_handler. */
void tcp_socket_notify(void *owner, unsigned events, int error);

/* tcp_accept.c */

/* The listener takes over `tcp`. */
void tcp_accept_enqueue(struct tcp_socket *listener, struct tcp_socket *tcp);
/* The caller owns the socket. NULL if the accept queue is empty. */
struct tcp_socket *tcp_accept_dequeue(struct tcp_socket *listener);
/* Moves a deferred socket to its listener's accept queue. */
void tcp_accept_end_deferral(struct tcp_socket *tcp);

/* inet_filter.c. A filter admits or drops a whole segment. */

bool tcp_filter_admits_syn(const struct tcp_socket *listener, const struct ip_endpoint *local,
                           const struct ip_endpoint *remote);
/*
 * Offers the unread bytes to the socket's filter, which it must have, and returns how many may be read. What
 * the filter drops is offered again next time, as the peer would send it again.
 */
size_t tcp_filter_admit_data(struct tcp_socket *tcp, size_t unread);

/* tcp_transfer.c */

ssize_t tcp_socket_send(struct caller *caller, struct socket *socket, struct socket_message *message);
size_t tcp_socket_credit(struct socket *socket);
ssize_t tcp_socket_receive(struct socket *socket, struct socket_message *message);
uint32_t tcp_socket_poll(struct socket *socket);
long tcp_socket_measure(struct socket *socket, unsigned request);
