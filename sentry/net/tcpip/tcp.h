/*
 * A TCP connection (RFC 9293), like Linux's `struct tcp_sock`. Its sequence numbers have 64 bits, so they
 * never wrap and compare as plain numbers.
 *
 * Input changes the state and marks the connection pending. tcpip_flush() then reports its events and calls
 * tcp_output(), which sends whatever the state calls for and sets the connection's one timer. Only
 * tcpip_flush() frees a connection, so no callback can free one that is being worked on.
 */
#pragma once

#include <netinet/tcp.h>

#include "base/ring.h"
#include "sentry/net/tcpip/tcp_segment.h"

/* The window scale that we offer, which is enough for TCPIP_MAX_BUFFER. */
#define TCP_RECEIVE_SCALE 7
#define TCP_INITIAL_SEGMENTS 10
#define TCP_ACK_DELAY (40 * MILLISECOND)
#define TCP_MIN_RTO (200 * MILLISECOND)
#define TCP_LONGEST_RTO (120 * SECOND)

struct tcp_sender {
    struct ring ring; /* from the oldest unacknowledged byte on */
    int64_t base;     /* the sequence number of the ring's first byte */
    int64_t unacknowledged, next;
    int64_t edge, edge_sequence; /* where the peer's window ends, and the segment that said so */
    int64_t largest_window;
    int64_t small_end; /* of the last short segment, for Nagle's rule */
    int64_t mss;       /* of payload, on the path as it is now */
    bool finished;     /* a FIN follows the ring's contents */
    bool more;         /* MSG_MORE */
    bool starved;      /* the owner wanted more room than there was */
    int64_t corked_until, sent_at;
    int64_t progress_at; /* when the peer last acknowledged something new, or was first expected to */
};

struct tcp_receiver {
    struct ring ring; /* the unread bytes, then those out of order in their places, with gaps between */
    size_t unread;
    int64_t next, edge;                 /* RCV.NXT, and the furthest that the window has reached */
    int64_t acknowledged, offered_edge; /* as last sent */
    int64_t fin;                        /* the FIN's number once it is seen, else INT64_MAX */
    bool finished;
    struct ranges ahead;
    struct range latest, duplicate; /* for the first SACK blocks */
    bool ack_now;
    bool interactive; /* the owner answers soon enough for acknowledgements to wait for its data */
    int64_t ack_at, heard_at, data_at;
    uint32_t timestamp;
    int64_t timestamp_at;
    int64_t challenge_limit;
};

enum flight_state {
    FLIGHT_OUTSTANDING,
    FLIGHT_LOST,
    FLIGHT_SACKED,
    FLIGHT_STATES,
};

/*
 * A range of unacknowledged bytes that were last sent together and share one state (in flight, SACKed or
 * lost). Linux keeps this per `sk_buff` of the retransmission queue.
 */
struct flight {
    struct list link;
    struct range range;
    int64_t sent_at;
    uint64_t order; /* of transmission */
    enum flight_state state;
    bool retransmitted;
};

/* The flights, in sequence, cover all that is sent and unacknowledged after the SYN. */
struct tcp_scoreboard {
    struct pool flights;
    int64_t bytes[FLIGHT_STATES];
    uint64_t transmissions;
    int64_t highest_delivered;
    bool reordering; /* the path has been seen to reorder */
    /* Of the delivered flights, the one that was sent last (RFC 8985). */
    uint64_t newest_order;
    int64_t newest_end, newest_rtt;
};

/* What one acknowledgement has newly shown to be delivered. */
struct tcp_delivery {
    int64_t now, bytes;
    uint64_t order; /* of the last-sent flight in it */
    int64_t rtt;    /* of that flight; zero if it was sent twice (Karn's rule) */
};

struct tcp_recovery {
    int64_t window, threshold, credit; /* congestion control, in bytes */
    int64_t limited_until;             /* the congestion window limited sending at this sequence number */
    uint8_t phase;                     /* TCP_CA_Open, TCP_CA_Recovery or TCP_CA_Loss */
    int64_t phase_end;
    bool retransmit_now;                 /* one segment, whatever the window says */
    int64_t duplicates;                  /* of an acknowledgement, from a peer without SACK */
    int64_t rtt, rtt_variation, min_rtt; /* zero until measured */
    int64_t timer_from, probe_from, reorder_at;
    int64_t probe_end; /* not zero while a tail probe may have hidden a loss */
    uint8_t retries, backoff, tail_probes, window_probes;
    uint32_t retransmissions;
};

struct tcpip_connection {
    struct tcpip *stack;
    struct map_node node;
    struct list pool_link, pending_link;
    enum tcp_pool pool;
    struct ip_endpoint local, remote;
    uint8_t state; /* TCP_ESTABLISHED and the rest */
    bool held;     /* an owner has not yet closed or aborted it */
    bool connected;
    struct tcpip_options options; /* with the defaults filled in */

    tcpip_event_handler *handler;
    void *owner;
    unsigned events;
    int error, soft_error;

    struct tcp_offer peer; /* the peer's SYN options, all of which are in use */
    bool timestamps;
    uint32_t timestamp_offset;

    struct tcp_sender send;
    struct tcp_receiver receive;
    struct tcp_scoreboard scoreboard;
    struct tcp_recovery recovery;

    struct timer timer;
    int64_t keepalive_at; /* when the last probe went */
    uint8_t keepalive_probes;
};

static inline bool tcp_is_opening(const struct tcpip_connection *connection)
{
    return connection->state == TCP_SYN_SENT || connection->state == TCP_SYN_RECV;
}

static inline bool tcp_is_over(const struct tcpip_connection *connection)
{
    return connection->state == TCP_TIME_WAIT || connection->state == TCP_CLOSE;
}

static inline int64_t tcp_data_end(const struct tcp_sender *send)
{
    return send->base + (int64_t)send->ring.size;
}

/* The number after all that is queued, a FIN included. */
static inline int64_t tcp_queue_end(const struct tcp_sender *send)
{
    return tcp_data_end(send) + send->finished;
}

static inline int64_t range_size(struct range range)
{
    return range.end - range.start;
}

/* tcp_connection.c */

struct tcpip_connection *tcp_find(const struct tcpip *stack, const struct ip_endpoint *local,
                                  const struct ip_endpoint *remote);
/*
 * Creates a connection in SYN_SENT, with nothing sent and no owner. At the limit or without memory, counts
 * the failure and returns NULL.
 */
struct tcpip_connection *tcp_create(struct tcpip *stack, const struct ip_endpoint *local,
                                    const struct ip_endpoint *remote, const struct tcpip_options *options,
                                    uint32_t initial_sequence);
struct tcpip_options tcp_complete_options(const struct tcpip_options *options);
/* If the pool is full, its oldest connection is ended. */
void tcp_join_pool(struct tcpip_connection *connection, enum tcp_pool pool);
/* Makes the connection pending, with or without events. */
void tcp_raise(struct tcpip_connection *connection, unsigned events);
void tcp_enter_time_wait(struct tcpip_connection *connection);
/* Both end the connection with a positive errno or zero. The second also sends a reset. */
void tcp_finish(struct tcpip_connection *connection, int error);
void tcp_reset(struct tcpip_connection *connection, int error);
/* Resets a connection that has no owner, and counts the data that the peer has not acknowledged. */
void tcp_abandon(struct tcpip_connection *connection);

/* tcp_buffer.c: the rings, under one limit for the whole stack */

/* How much `ring` may hold now, if its socket allows `configured`. */
size_t tcp_buffer_limit(const struct tcpip *stack, const struct ring *ring, size_t configured);
int tcp_buffer_reserve(struct tcpip *stack, struct ring *ring, size_t extra);
void tcp_buffer_drop(struct tcpip *stack, struct ring *ring, size_t size);
void tcp_buffer_free(struct tcpip *stack, struct ring *ring);

/* tcp_handshake.c */

void tcp_send_syn(struct tcpip_connection *connection);
/* Takes a segment that belongs to no connection. Returns the one that a cookie in it opens, or NULL. */
struct tcpip_connection *tcp_listen_input(struct tcpip *stack, const struct tcp_segment *segment);
void tcp_syn_sent_input(struct tcpip_connection *connection, const struct tcp_segment *segment);
/* Takes the acknowledgement of our SYN in SYN_RECV. Returns whether the connection is established. */
bool tcp_complete_handshake(struct tcpip_connection *connection, const struct tcp_segment *segment);
uint32_t tcp_timestamp(const struct tcpip *stack, uint32_t offset);

/* tcp_cookie.c */

/* Sets the sequence number and timestamp of the `reply` to `syn` so that they carry its offer. */
void tcp_cookie_encode(struct tcpip *stack, const struct tcp_segment *syn, struct tcp_segment *reply);
/* Rebuilds the SYN that `ack` follows from. Returns false unless `ack` returns a cookie of ours. */
bool tcp_cookie_decode(const struct tcpip *stack, const struct tcp_segment *ack, struct tcp_segment *syn);

/* tcp_receive.c */

/* Takes the data and the FIN of an acceptable segment. */
void tcp_receive(struct tcpip_connection *connection, const struct tcp_segment *segment);
/* The receive window that the buffer has room for. */
int64_t tcp_receive_window(const struct tcpip_connection *connection);
void tcp_fill_sacks(struct tcp_receiver *receive, struct tcp_segment *segment);

/* tcp_output.c */

void tcp_output(struct tcpip_connection *connection);
void tcp_send_ack(struct tcpip_connection *connection);
/* Sends a segment with an old sequence number, which any peer must acknowledge. */
void tcp_send_probe(struct tcpip_connection *connection);
void tcp_send_reset(struct tcpip_connection *connection);
/* Retransmits the last segment in flight, as a tail loss probe. */
void tcp_send_tail(struct tcpip_connection *connection);
void tcp_update_mss(struct tcpip_connection *connection);

/* tcp_scoreboard.c */

/* Records a first transmission. Fails if there are too many flights, or no memory. */
bool scoreboard_add(struct tcpip_connection *connection, struct range range, int64_t now);
/* Cuts `flight` at `position`, which is inside it. Returns the second part, or NULL if it cannot. */
struct flight *scoreboard_split(struct tcpip_connection *connection, struct flight *flight, int64_t position);
void scoreboard_resend(struct tcp_scoreboard *scoreboard, struct flight *flight, int64_t now);
void scoreboard_mark(struct tcp_scoreboard *scoreboard, struct flight *flight, enum flight_state state);
void scoreboard_acknowledge(struct tcpip_connection *connection, int64_t upto, struct tcp_delivery *delivery);
void scoreboard_sack(struct tcpip_connection *connection, struct range block, struct tcp_delivery *delivery);
/*
 * RACK: marks a flight as lost if a later one was delivered more than `slack` ago. Returns when to check
 * again, or TIME_NEVER.
 */
int64_t scoreboard_find_losses(struct tcp_scoreboard *scoreboard, int64_t slack, int64_t now);
void scoreboard_clear(struct tcp_scoreboard *scoreboard);

/* tcp_recovery.c */

void tcp_measure_rtt(struct tcp_recovery *recovery, int64_t sample);
/* The retransmission timeout, including its backoff. */
int64_t tcp_rto(const struct tcp_recovery *recovery);
/* How many more bytes the congestion window lets out. It may be negative. */
int64_t tcp_congestion_room(const struct tcpip_connection *connection);
/*
 * Processes a segment whose acknowledgement is in range. Call before the sender advances to that
 * acknowledgement.
 */
void tcp_recovery_input(struct tcpip_connection *connection, const struct tcp_segment *segment,
                        bool duplicate, int64_t now);
void tcp_detect_losses(struct tcpip_connection *connection, int64_t now);
void tcp_recover_from_timeout(struct tcpip_connection *connection);
/* Marks all data in flight for retransmission, without treating it as congestion. */
void tcp_resend_all(struct tcpip_connection *connection);

/* tcp_timer.c */

void tcp_schedule(struct tcpip_connection *connection);
void tcp_timer_expired(struct timer *timer);

/* tcp_stream.c */

bool tcp_is_writable(const struct tcpip_connection *connection);
