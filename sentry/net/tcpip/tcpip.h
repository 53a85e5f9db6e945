/*
 * A TCP/IP stack for one Ethernet link. It makes no system call: the caller gives it a clock, a timer queue
 * and a function that transmits, and feeds it frames. The caller also owns ports and bindings, and handles
 * traffic between its own addresses. The stack owns connections and their buffers.
 *
 * Callbacks come only from tcpip_input(), tcpip_flush() and the stack's timers, and may call anything here
 * but those two and tcpip_destroy(). `now`, `transmit`, `find_listener` and the three port operations are
 * exceptions: they may come at any time, and must not call the stack.
 *
 * Results are 0, a count, or -errno. docs/tcpip.md says how to connect the stack to a packet socket.
 */
#pragma once

#include <linux/virtio_net.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "base/net/address.h"
#include "base/timer.h"

/* The largest frame in either direction: an Ethernet header, an IPv6 header and 64 KiB. */
#define TCPIP_FRAME_LIMIT (14 + 40 + 65535)
/* The most spans that `transmit` is given. */
#define TCPIP_FRAME_SPANS 4

struct tcpip;
struct tcpip_connection;
struct tcpip_listener;
struct tcp_info;

/* The stack */

bool tcpip_prefix_contains(const struct ip_prefix *prefix, const struct ip_address *address);
bool tcpip_route_is_better(const struct ip_route *route, const struct ip_route *than);

/* A UDP datagram, or an ICMP echo message, whose identifier stands as the port at both ends. */
struct tcpip_datagram {
    struct ip_endpoint local, remote;
    uint8_t ttl;        /* to send: 0 for the default */
    uint8_t tos;        /* or traffic class */
    bool dont_fragment; /* to send: fail with EMSGSIZE above the path's MTU */
    const void *data;   /* an echo message starts with its 8-byte ICMP header, as on a ping socket */
    size_t size;
    uint32_t interface, mark; /* for the caller's own use; zero in what the stack receives */
};

/* A datagram did not arrive: an ICMP error came back, or its next hop did not answer. */
struct tcpip_error {
    uint8_t protocol;                 /* IPPROTO_UDP, or IPPROTO_ICMP for an echo request of either version */
    struct ip_endpoint local, remote; /* of the datagram */
    int error;                        /* a positive errno */
    bool hard;                        /* Linux reports it on a connected socket even without IP_RECVERR */
    struct ip_address reporter;
    uint8_t type, code;
    uint32_t mtu;      /* with EMSGSIZE */
    const void *quote; /* as much of the datagram's `data` as came back */
    size_t quote_size;
};

/* The stack's calls to its user. Their arguments are valid only during the call. None may be NULL. */
struct tcpip_operations {
    int64_t (*now)(void *context); /* never behind the time that the timer queue is run with */
    /* Sends one frame, or returns false, which counts as a loss. `offload` is in host byte order. */
    bool (*transmit)(void *context, const struct virtio_net_hdr *offload, const struct iovec *spans,
                     size_t count);
    /*
     * Returns the listener at `local`; NULL resets the peer. Called for a SYN, and again when the handshake
     * ends.
     */
    struct tcpip_listener *(*find_listener)(void *context, const struct ip_endpoint *local,
                                            const struct ip_endpoint *remote);
    /* Both say whether a socket matched, even a full one. `local` may be broadcast or multicast for UDP. */
    bool (*receive_udp)(void *context, const struct tcpip_datagram *datagram);
    bool (*receive_echo_reply)(void *context, const struct tcpip_datagram *datagram);
    void (*receive_error)(void *context, const struct tcpip_error *error);
    /*
     * Another stack may use the same addresses. For a port that it does not own, this stack ignores TCP
     * segments, and sends no echo reply or ICMP error. `port` is 0 unless the protocol is TCP or UDP.
     */
    bool (*owns_port)(void *context, uint8_t protocol, uint16_t port);
    /*
     * A connection uses its local port from `hold_port` to `release_port`. TIME_WAIT comes after the release.
     */
    void (*hold_port)(void *context, uint16_t port);
    void (*release_port)(void *context, uint16_t port);
};

struct tcpip_config {
    const struct tcpip_operations *operations;
    void *context;
    struct timer_queue *timers; /* the caller runs it */
    uint8_t mac[MAC_ADDRESS_BYTES];
    uint32_t mtu;
    bool offload;       /* the device segments TCP and finishes checksums */
    uint64_t secret[2]; /* random: keys sequence numbers, cookies and fragment identifiers */
    const struct ip_prefix *addresses;
    size_t address_count;
    const struct ip_route *routes;
    size_t route_count;
};

/* Copies the addresses and routes. Fails with EINVAL or ENOMEM. */
int tcpip_create(const struct tcpip_config *config, struct tcpip **out);
/* Takes a new hardware address, MTU, addresses and routes. After a failure it keeps the old ones. */
int tcpip_reconfigure(struct tcpip *stack, const struct tcpip_config *config);
/* Resets every connection. Those that have an owner fail with `error`, a positive errno. */
void tcpip_reset_all(struct tcpip *stack, int error);
/* Frees every connection too, with no event and no packet. */
void tcpip_destroy(struct tcpip *stack);

/* Takes one frame, which it neither changes nor keeps. Call tcpip_flush() after the last of a batch. */
void tcpip_input(struct tcpip *stack, const struct virtio_net_hdr *offload, const void *frame, size_t size);
/* Reports the events, and sends the acknowledgements and data, that the input so far calls for. */
void tcpip_flush(struct tcpip *stack);

/* The address to send to `destination` from. Fails with ENETUNREACH, or EADDRNOTAVAIL if it has none. */
int tcpip_select_source(const struct tcpip *stack, const struct ip_address *destination,
                        struct ip_address *out);
bool tcpip_is_local(const struct tcpip *stack, const struct ip_address *address);
/* The caller checks SO_BROADCAST. */
bool tcpip_is_broadcast(const struct tcpip *stack, const struct ip_address *address);
uint32_t tcpip_path_mtu(const struct tcpip *stack, const struct ip_address *destination);

/* Datagrams */

/* A local address of "any" is selected. Fails as tcpip_select_source() does, or with EMSGSIZE or EINVAL. */
int tcpip_send_udp(struct tcpip *stack, const struct tcpip_datagram *datagram);
/*
 * As tcpip_send_udp(). Sets the identifier to the local port, and the checksum. EINVAL unless it is an echo
 * request.
 */
int tcpip_send_echo(struct tcpip *stack, const struct tcpip_datagram *datagram);

/* Connections */

/* A zero means the default, which is Linux's except for the buffers. Times are in nanoseconds. */
struct tcpip_options {
    uint32_t send_buffer, receive_buffer; /* limits on payload; memory is taken only as they fill */
    uint32_t unsent_low_water;            /* TCP_NOTSENT_LOWAT: no more is queued while this much is unsent */
    bool no_delay, cork, keepalive;
    uint8_t ttl, tos;
    uint8_t keepalive_count, syn_retries;
    uint16_t max_segment; /* takes effect only before the handshake */
    int64_t keepalive_idle, keepalive_interval, user_timeout;
    int64_t fin_timeout; /* how long a released connection stays in FIN_WAIT2 */
};

#define TCPIP_DEFAULT_BUFFER (1 * MIB)
#define TCPIP_MAX_BUFFER (4 * MIB)
/* Linux's defaults for net.ipv4.tcp_retries2, tcp_synack_retries and ipfrag_time. */
#define TCPIP_DATA_RETRIES 15
#define TCPIP_SYN_ACK_RETRIES 5
#define TCPIP_REASSEMBLY_SECONDS 30

enum tcpip_event {
    TCPIP_CONNECTED = 1 << 0,   /* the handshake is over */
    TCPIP_READABLE = 1 << 1,    /* as an event: more data came */
    TCPIP_WRITABLE = 1 << 2,    /* a third of the send buffer is free; as an event: it was not before */
    TCPIP_PEER_CLOSED = 1 << 3, /* no data follows what is queued */
    TCPIP_CLOSED = 1 << 4, /* both directions are over: all that was sent is acknowledged, or it failed */
};

/*
 * `events` is what has happened since the last call. `error` is a positive errno if the connection failed,
 * which comes once, with TCPIP_CLOSED and TCPIP_PEER_CLOSED. What was received stays readable.
 */
typedef void tcpip_event_handler(void *owner, unsigned events, int error);

/* The caller's own object. The stack keeps no pointer to it, so it can be changed or freed at any time. */
struct tcpip_listener {
    uint32_t backlog;             /* a handshake waits while `queued` is above this, as on Linux */
    uint32_t queued;              /* kept by the caller: connections handed over and not yet accepted */
    struct tcpip_options options; /* of new connections */
    /* Hands over a connection: call tcpip_set_handler(), or tcpip_abort() to refuse it. */
    void (*established)(struct tcpip_listener *listener, struct tcpip_connection *connection);
};

/*
 * Starts a handshake. A local address of "any" is selected. Fails as tcpip_select_source() does, with
 * ENOBUFS, or with EADDRNOTAVAIL if the two endpoints are in use (try another port). The caller holds `*out`
 * until tcpip_close() or tcpip_abort(), whatever happens to the connection.
 */
int tcpip_connect(struct tcpip *stack, const struct ip_endpoint *local, const struct ip_endpoint *remote,
                  const struct tcpip_options *options, struct tcpip_connection **out);
void tcpip_set_handler(struct tcpip_connection *connection, tcpip_event_handler *handler, void *owner);
void tcpip_set_options(struct tcpip_connection *connection, const struct tcpip_options *options);
/* TCP_QUICKACK: leaves or enters the mode in which acknowledgements wait for an answer to carry them. */
void tcpip_set_quick_ack(struct tcpip_connection *connection, bool quick);

/*
 * Reserves room for up to `size` bytes, as two spans that are valid until the next call into the stack.
 * Returns how many, -EAGAIN (full, or still connecting), -EPIPE (shut down or closed) or -ENOMEM.
 */
ssize_t tcpip_send_reserve(struct tcpip_connection *connection, size_t size, struct iovec spans[2]);
/* Sends the first `size` bytes of that room. `more` is MSG_MORE. */
void tcpip_send_commit(struct tcpip_connection *connection, size_t size, bool more);

/* Up to `size` received bytes from `offset` on, as two such spans. Returns how many, 0 if there are none. */
size_t tcpip_receive_peek(const struct tcpip_connection *connection, size_t offset, size_t size,
                          struct iovec spans[2]);
void tcpip_receive_consume(struct tcpip_connection *connection, size_t size);

/* Ends the sending direction after what is queued. During the handshake it fails the connection instead. */
void tcpip_shutdown(struct tcpip_connection *connection);
/*
 * Releases the connection, which sends what is queued and then ends by itself. With unread data it is reset.
 */
void tcpip_close(struct tcpip_connection *connection);
/* Releases the connection and resets it. */
void tcpip_abort(struct tcpip_connection *connection);

struct tcpip_status {
    struct ip_endpoint local, remote;
    unsigned conditions;   /* each tcpip_event that holds now */
    size_t unread;         /* SIOCINQ */
    size_t unacknowledged; /* SIOCOUTQ: it includes `unsent`, and a FIN counts as one */
    size_t unsent;         /* SIOCOUTQNSD */
};

struct tcpip_status tcpip_status(const struct tcpip_connection *connection);
/* How many bytes of released connections the peers have not acknowledged yet. */
size_t tcpip_undelivered(const struct tcpip *stack);
/*
 * Whether all data and FINs of released connections are acknowledged, and no frame waits for its neighbour's
 * address.
 */
bool tcpip_is_drained(const struct tcpip *stack);
/* Fills the structure of <netinet/tcp.h>. */
void tcpip_get_info(const struct tcpip_connection *connection, struct tcp_info *info);

/* Counters */

#define TCPIP_COUNTERS(X) \
    X(frames_in) \
    X(frames_out) \
    X(segments_in) \
    X(segments_out) \
    X(data_segments_out) \
    X(retransmissions) \
    X(syn_retransmissions) \
    X(dsacks_in) \
    X(dsacks_ahead_in) \
    X(recoveries) \
    X(loss_probes) \
    X(timeouts) \
    X(resets_out) \
    X(cookies_sent) \
    X(cookies_accepted) \
    X(reassembled) \
    X(bytes_abandoned) \
    X(drop_malformed) \
    X(drop_checksum) \
    X(drop_not_for_us) \
    X(drop_bad_source) \
    X(drop_unsupported) \
    X(drop_fragment) \
    X(drop_no_route) \
    X(drop_no_neighbour) \
    X(drop_no_port) \
    X(drop_rate_limit) \
    X(drop_out_of_window) \
    X(drop_old_timestamp) \
    X(drop_bad_acknowledgement) \
    X(drop_challenged) \
    X(drop_bad_cookie) \
    X(drop_backlog) \
    X(drop_reordered) \
    X(drop_no_memory) \
    X(drop_wire)

struct tcpip_counters {
#define X(name) uint64_t name;
    TCPIP_COUNTERS(X)
#undef X
};

const struct tcpip_counters *tcpip_counters(const struct tcpip *stack);
