/*
 * The stack's internals, below TCP. A received frame goes up through ethernet.c and ip_input.c to its
 * protocol as a `struct ip_packet` that points into the caller's memory. A message goes down through
 * ip_output.c, neighbour.c and ethernet.c as spans, and is copied only if it has to wait for its next hop's
 * address.
 */
#pragma once

#include "base/buffer.h"
#include "base/list.h"
#include "base/map.h"
#include "sentry/net/tcpip/formats.h"

#define PATH_LIMIT 64

/* Counts a dropped packet. */
#define DROP(stack, reason) ((void)(stack)->counters.drop_##reason++)

/* A list, oldest first, that knows its length. */
struct pool {
    struct list members;
    size_t count;
};

/* Each connection is in one of these pools, so that the kinds that have no owner can be bounded. */
enum tcp_pool {
    TCP_POOL_ORDINARY,
    TCP_POOL_HALF_OPEN,
    TCP_POOL_ORPHAN,
    TCP_POOL_TIME_WAIT,
    TCP_POOL_COUNT,
};

/* A destination whose MTU is below the link's. */
struct ip_path {
    struct ip_address destination;
    uint32_t mtu;
    int64_t expires_at;
};

struct tcpip {
    struct tcpip_config config; /* with its own copies of the addresses and routes */
    struct tcpip_counters counters;

    struct map neighbours;
    struct pool resolved, unresolved;
    size_t waiting_bytes; /* of the frames that wait for a neighbour */

    struct ip_path paths[PATH_LIMIT];
    size_t paths_learnt;
    struct pool reassemblies;
    uint32_t datagrams_sent;
    int64_t icmp_limit;

    struct map connections;
    struct pool pools[TCP_POOL_COUNT];
    struct list pending;      /* connections that tcpip_flush() has to visit */
    struct timer flush_timer; /* for those that become pending outside a batch of input */
    size_t buffer_bytes;      /* the capacity of all rings */
    int64_t cookies_valid_until;
};

/* A packet that came in, or the start of one of ours that an error quotes. */
struct ip_packet {
    struct ip_address source, destination;
    uint8_t protocol, ttl, tos;
    bool fragmented, more_fragments;
    uint32_t identifier, offset; /* of a fragment */
    bool unicast;                /* to this host alone, at both layers */
    bool checksum_trusted;
    uint16_t udp_segment_size; /* not zero if the payload is that of several datagrams */
    struct reader whole;       /* from the IP header on, for an error to quote */
    struct reader payload;
};

/* A message to send. */
struct ip_message {
    struct ip_address source, destination;
    uint8_t protocol, ttl, tos;
    bool dont_fragment;
    bool on_link;           /* whatever the routes say */
    struct iovec spans[3];  /* the protocol's header, with a zero checksum that is filled in; the payload */
    size_t checksum_offset; /* in that header */
    uint16_t segment_size;  /* nonzero if the device is to cut the payload into TCP segments */
};

/* A frame to send. The first span is left for the Ethernet and IP headers, which are in `head`. */
struct ethernet_frame {
    struct virtio_net_hdr offload;
    uint8_t head[sizeof(struct ethernet_header) + sizeof(struct ipv6_header) +
                 sizeof(struct ipv6_fragment_header)];
    struct iovec spans[TCPIP_FRAME_SPANS];
};

static inline void pool_add(struct pool *pool, struct list *link)
{
    list_append(&pool->members, link);
    pool->count++;
}

static inline void pool_remove(struct pool *pool, struct list *link)
{
    list_remove(link);
    pool->count--;
}

static inline size_t spans_total(const struct iovec *spans, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += spans[i].iov_len;
    return size;
}

static inline int64_t tcpip_now(const struct tcpip *stack)
{
    return stack->config.operations->now(stack->config.context);
}

static inline bool tcpip_owns_port(const struct tcpip *stack, uint8_t protocol, uint16_t port)
{
    return stack->config.operations->owns_port(stack->config.context, protocol, port);
}

/* stack.c */

enum secret_use {
    SECRET_SEQUENCE,
    SECRET_TIMESTAMP,
    SECRET_COOKIE,
    SECRET_FRAGMENT,
};

/* A number that nobody without the stack's secret can predict. */
uint32_t tcpip_secret_hash(const struct tcpip *stack, enum secret_use use, const struct ip_endpoint *local,
                           const struct ip_endpoint *remote, uint64_t extra);
/*
 * A rate limiter: allows one event per `interval`, and `burst` at once. `state` starts at zero. Refusals are
 * counted.
 */
bool tcpip_rate_allows(struct tcpip *stack, int64_t *state, int64_t interval, int burst);

/* route.c */

/* Returns 0 or -ENETUNREACH. */
int ip_next_hop(const struct tcpip *stack, const struct ip_address *destination, struct ip_address *out);
/* Returns 0 or -EADDRNOTAVAIL. */
int ip_best_source(const struct tcpip *stack, const struct ip_address *destination,
                   const struct ip_address *next_hop, struct ip_address *out);
/* Checks `source` if it is given, else selects it. */
int ip_complete_source(const struct tcpip *stack, const struct ip_address *destination,
                       struct ip_address *source);
/* Whether the address is a broadcast or multicast one. */
bool ip_is_group(const struct tcpip *stack, const struct ip_address *address);
/* Whether another host can have this address. */
bool ip_is_peer(const struct tcpip *stack, const struct ip_address *address);
/* The floor below which no ICMP error lowers a path's MTU. */
uint32_t ip_min_mtu(const struct ip_address *destination);
void ip_lower_path_mtu(struct tcpip *stack, const struct ip_address *destination, uint32_t mtu);

/* ethernet.c */

extern const uint8_t ethernet_broadcast[MAC_ADDRESS_BYTES];
/* Starts a frame with a copy of `header`, which fits in `head`, after the Ethernet header. */
void ethernet_start(struct ethernet_frame *frame, uint16_t type, const void *header, size_t size);
/* The first span starts with an Ethernet header, whose addresses this fills in. */
void ethernet_transmit(struct tcpip *stack, const uint8_t *mac, const struct virtio_net_hdr *offload,
                       const struct iovec *spans, size_t count);

/* neighbour.c */

void neighbour_send(struct tcpip *stack, const struct ip_address *next_hop, struct ethernet_frame *frame);
/* Records an address. One that is not in the cache is added only if `create`. */
void neighbour_learn(struct tcpip *stack, const struct ip_address *address, const uint8_t *mac, bool create);
void neighbour_forget_all(struct tcpip *stack);

/* discovery.c */

void discovery_solicit(struct tcpip *stack, const struct ip_address *target);
void arp_input(struct tcpip *stack, struct reader payload);
void ndp_input(struct tcpip *stack, const struct ip_packet *packet, const struct icmp_header *header,
               struct reader body);

/* ip_input.c, ip_output.c and reassembly.c */

/* The caller has set the packet's `whole` and its link-layer fields. */
void ip_input(struct tcpip *stack, uint16_t type, struct ip_packet *packet);
/* Takes a packet that is not a fragment, or is no longer one. */
void ip_deliver(struct tcpip *stack, struct ip_packet *packet);
/* Parses the possibly truncated start of a packet. */
bool ip_parse_quote(struct reader quote, struct ip_packet *out);
bool ip_checksum_holds(const struct ip_packet *packet);
/* Returns 0, -ENETUNREACH or -EMSGSIZE. */
int ip_send(struct tcpip *stack, const struct ip_message *message);
/* Sends `header`, and `datagram`'s payload, between its endpoints. */
int ip_send_datagram(struct tcpip *stack, const struct tcpip_datagram *datagram, uint8_t protocol,
                     struct iovec header, size_t checksum_offset);
/* The datagram that is all of `packet`'s payload. */
struct tcpip_datagram ip_datagram_of(const struct ip_packet *packet, uint16_t local_port,
                                     uint16_t remote_port);
void reassembly_input(struct tcpip *stack, const struct ip_packet *fragment);
void reassembly_forget_all(struct tcpip *stack);

/* icmp.c and udp.c */

void icmp_input(struct tcpip *stack, const struct ip_packet *packet);
void icmp_refuse_port(struct tcpip *stack, const struct ip_packet *packet);
void icmp_refuse_protocol(struct tcpip *stack, const struct ip_packet *packet);
/* Tells the sender of one of our packets that its next hop does not answer. */
void icmp_report_no_neighbour(struct tcpip *stack, struct reader packet);
void udp_input(struct tcpip *stack, const struct ip_packet *packet);

/* TCP, as the layers below see it */

void tcp_input(struct tcpip *stack, const struct ip_packet *packet);
/* `sequence` is that of the segment that the error quotes. */
void tcp_input_error(struct tcpip *stack, const struct tcpip_error *error, uint32_t sequence);
void tcp_forget_all(struct tcpip *stack);
