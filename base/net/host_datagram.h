/*
 * Sends and receives datagrams on a host socket, in the sentry or the broker, whichever holds it. Also frames
 * them for the socket pair between the two.
 */
#pragma once

#include "base/buffer.h"
#include "base/net/address.h"

/* All of a datagram but its payload, or an ICMP error about one. It has no padding. */
struct host_datagram {
    struct ip_address local; /* "any" if it is not chosen or not known */
    struct ip_endpoint remote;
    uint8_t ttl, tos;
    uint32_t scope;         /* to send */
    uint16_t dont_fragment; /* to send */

    uint8_t type, code;
    int32_t error; /* zero for a datagram. Otherwise the payload is what came back of one. */
    uint32_t mtu;
    struct ip_address reporter;
};

struct host_datagram_socket {
    int family;
    /* The payload is good until it returns. */
    void (*arrive)(struct host_datagram_socket *socket, const struct host_datagram *header,
                   struct reader payload);
    bool dont_fragment;
};

/* `fd` is the host's socket. */
void host_datagram_prepare(const struct host_datagram_socket *socket, int fd);
/* Passes on some of what has arrived. `events` are epoll's. */
void host_datagram_receive(struct host_datagram_socket *socket, int fd, uint32_t events);
/* Returns 0 or -errno. Errors about earlier datagrams may arrive meanwhile. */
int host_datagram_send(struct host_datagram_socket *socket, int fd, const struct host_datagram *header,
                       struct reader payload);

/* `fd` is an end of the pair. Returns 0 or -errno. */
int host_datagram_put(int fd, const struct host_datagram *header, struct reader payload);
/* False if no whole one waits. The payload is good until the next call. */
bool host_datagram_take(int fd, struct host_datagram *header, struct reader *payload);

/* How many a socket passes on before others have their turn. */
#define HOST_DATAGRAMS_PER_TURN 32
