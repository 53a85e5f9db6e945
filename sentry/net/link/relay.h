/*
 * The relay link. The broker opens host sockets in the container's namespace, and the sentry moves payload
 * between them and its own sockets. A TCP connection has a host socket to itself. Any other socket that has
 * an endpoint has a `mirror`: a host socket that holds the same port, and accepts or receives for it.
 */
#pragma once

#include "base/net/host_datagram.h"
#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/link/relay_socket.h"

struct udp_membership;

struct mirror {
    struct relay_socket host;
    struct inet_socket *inet;
    bool may_accept;    /* a listener's host socket may have connections to accept */
    struct timer retry; /* accepts again after a lack of memory or descriptors */
    struct host_datagram_socket datagrams;
};

extern const struct transport relay_transport;

/* mirror.c */

/* Builds the broker request for a host socket that is bound, listening or connected as `inet` is. */
struct network_request relay_request(struct inet_socket *inet);

/* Gives `inet` a mirror, in place of any that it has. Returns 0 or -errno. */
int mirror_open(struct inet_socket *inet, struct network_request request);
/* As link_expose(). */
int mirror_expose(struct inet_socket *inet);
/* Updates the mirror after its datagram socket has connected or disconnected. */
void mirror_follow_peer(struct inet_socket *inet);
/* Does nothing if the socket has no mirror. */
void mirror_close(struct inet_socket *inet);
/* Resumes accepting once the listener's queue has room again. */
void mirror_resume(struct tcp_socket *listener);

/* relay_stream.c */

/* Takes over `host`, a connection from `remote`, and queues it at the listener. */
void relay_stream_accept(struct tcp_socket *listener, struct relay_socket *host,
                         const struct ip_endpoint *remote);

/* relay_datagram.c */

/* Has the mirror of a datagram socket start receiving. Returns 0 or -errno. */
int relay_datagram_watch(struct mirror *mirror);
/*
 * Makes the host join or leave a multicast group. `mirror` may be NULL: a mirror joins its socket's groups
 * when it opens.
 */
void relay_datagram_set_membership(const struct mirror *mirror, const struct udp_membership *membership,
                                   bool joined);
int relay_send_datagram(struct udp_socket *udp, const struct tcpip_datagram *datagram);
int relay_select_source(struct audit_actor actor, const struct ip_address *destination,
                        struct ip_address *out);
