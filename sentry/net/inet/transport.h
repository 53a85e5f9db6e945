/*
 * A transport carries the bytes of TCP and UDP sockets. There are three: loopback (in memory, between
 * guests), packet (the sentry's own TCP/IP on the veth) and relay (through host sockets). link_route()
 * chooses one: for a TCP socket when it connects, and for a datagram each time one is sent. An accepted
 * socket has the transport that its connection came in on.
 *
 * A transport only moves bytes and reports events. The sockets turn those into the results of system calls.
 */
#pragma once

#include "sentry/net/tcpip/tcpip.h"
#include "sentry/vfs/io.h"

struct tcp_info;
struct tcp_socket;
struct udp_socket;

struct stream_status {
    unsigned conditions; /* each tcpip_event that holds now */
    size_t unread;
    bool urgent, at_mark;
};

struct transport {
    /* The source address for `destination`. `actor` is the guest that asks, for the audit log. */
    int (*select_source)(struct audit_actor actor, const struct ip_address *destination,
                         struct ip_address *out);
    /*
     * The source address may be "any", or one chosen by IP_PKTINFO. A ping socket's datagram is an echo
     * request.
     */
    int (*send_datagram)(struct udp_socket *udp, const struct tcpip_datagram *datagram);

    /*
     * Starts a connection to the socket's `remote`, completes its `local` and sets its `connection`, which
     * all the operations below require.
     */
    int (*connect)(struct tcp_socket *tcp);
    struct stream_status (*status)(const struct tcp_socket *tcp);
    /* Returns how many bytes it took, -EAGAIN, or another -errno. `flags` may hold MSG_MORE and MSG_OOB. */
    ssize_t (*send)(struct tcp_socket *tcp, struct io *io, int flags);
    /* Up to `size` received bytes, which stay until they are consumed. */
    void (*peek)(struct tcp_socket *tcp, size_t size, struct iovec spans[2]);
    void (*consume)(struct tcp_socket *tcp, size_t size);
    /* Ends the sending direction. */
    void (*shutdown)(struct tcp_socket *tcp);
    /* Releases the connection, with a reset if `abort`. Returns whether the socket is to enter TIME_WAIT. */
    bool (*close)(struct tcp_socket *tcp, bool abort);
    /* Fills in a zeroed `info`. Returns how many bytes the peer has not acknowledged. */
    size_t (*describe)(const struct tcp_socket *tcp, struct tcp_info *info);

    /* These may be NULL. */
    void (*configure)(struct tcp_socket *tcp);             /* an option has changed */
    void (*push)(struct tcp_socket *tcp);                  /* sends what TCP_CORK or MSG_MORE holds back */
    void (*apply_quick_ack)(struct tcp_socket *tcp);       /* TCP_QUICKACK acts each time that it is set */
    size_t (*credit)(const struct tcp_socket *tcp);        /* as in `struct file_ops` */
    int (*take_urgent)(struct tcp_socket *tcp, bool peek); /* returns the byte or -errno */
};

/*
 * Fills a table from PREFIX_connect(), PREFIX_send() and so on, so a transport that lacks one does not build.
 */
#define TRANSPORT_OPERATIONS(prefix) \
    .select_source = prefix##_select_source, .send_datagram = prefix##_send_datagram, \
    .connect = prefix##_connect, .status = prefix##_status, .send = prefix##_send, .peek = prefix##_peek, \
    .consume = prefix##_consume, .shutdown = prefix##_shutdown, .close = prefix##_close, \
    .describe = prefix##_describe, .configure = prefix##_configure

extern const struct transport loopback_transport;

/*
 * Completes the loopback connections that wait for room in the accept queue, or for the listener's filter to
 * admit them. Refuses them if the listener has closed.
 */
void loopback_resume(struct tcp_socket *listener);
