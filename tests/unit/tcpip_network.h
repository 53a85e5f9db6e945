/*
 * Two stacks on a simulated wire, with a simulated clock. A seed decides what the wire loses, doubles and
 * delays. Each test is a process of its own, so there is one network and it is global.
 */
#pragma once

#include "sentry/net/tcpip/tcp.h"

#define SERVER_PORT 80
#define LINK_MTU 1500
#define LINK_DELAY (100 * MICROSECOND)

/* One end of a connection. It sends and checks a known pattern. */
struct end {
    struct tcpip_connection *connection;
    size_t to_send, sent, received;
    bool shuts_down; /* once it has sent all */
    bool deaf;       /* it does not read */
    unsigned events;
    int error;
};

struct host {
    struct tcpip *stack;
    struct ip_address address;
    const struct tcpip_counters *counters;

    struct tcpip_listener listener; /* at SERVER_PORT, which is also the one open UDP port */
    struct end *accepted;           /* the newest */
    size_t accepted_count;
    struct end accept_as;
    bool disowns_ports; /* as if all were another stack's */
    size_t ports_held;

    size_t datagram_count, error_count;
    struct tcpip_datagram datagram; /* the newest, UDP or echo */
    uint8_t datagram_data[IP_MAX_PACKET_BYTES];
    struct tcpip_error error;

    bool muted;              /* the wire loses all that it sends */
    struct tcp_segment sent; /* its newest, without the payload's bytes */
    size_t largest_frame, frame_size;
    uint8_t frame[TCPIP_FRAME_LIMIT]; /* its newest */
};

struct network_settings {
    bool v6, offload;
    bool plain_tcp;               /* the wire strips the options from each SYN */
    int loss, doubling, delaying; /* in percent */
    size_t narrow_mtu;            /* if not zero, the wire loses larger packets */
    uint64_t seed;
};

extern struct network {
    struct network_settings settings;
    int64_t now;
    struct timer_queue timers;
    struct host client, server;
    size_t lose_next; /* so many frames with TCP data */
} network;

void network_start(struct network_settings settings);
/* Checks that the stacks give all their memory back. */
void network_stop(void);
void network_run(int64_t duration);
/* Runs until `end` has had one of `events`, for at most an hour. Returns how long that took. */
int64_t network_await(const struct end *end, unsigned events);
uint32_t network_random(void);

/* The address that ends in `number` on the link. The client has 1 and the server 2. */
struct ip_address network_address(uint16_t number);
/* Starts to connect the client to the server, as a copy of `model`. */
struct end *network_connect(uint16_t port, struct end model, struct tcpip_options options);
/* Returns the client's end of an established connection. The other is `network.server.accepted`. */
struct end *network_open(struct tcpip_options options);
/* Reads and writes as much as it can. */
void end_pump(struct end *end);
void end_send(struct end *end, size_t size);

/* Hands a frame, in a block of exactly its size, straight to a host. */
void host_inject(struct host *host, struct virtio_net_hdr offload, const void *frame, size_t size);
uint64_t host_drops(const struct host *host);
