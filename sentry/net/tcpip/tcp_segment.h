/* A TCP segment, apart from any connection: how it is read from a packet and written to one. */
#pragma once

#include "sentry/net/tcpip/ranges.h"
#include "sentry/net/tcpip/stack.h"

#define TCP_SACK_BLOCKS 4
#define TCP_TIMESTAMP_BYTES 12
#define TCP_MAX_SCALE 14

/* What a SYN offers. */
struct tcp_offer {
    uint16_t mss; /* zero if it gives none */
    bool scaling, sack;
    uint8_t scale;
};

/* Only the low 32 bits of a sequence number are on the wire. A connection widens those that come in. */
struct tcp_segment {
    struct ip_endpoint local, remote;
    int64_t sequence, acknowledgement;
    uint8_t flags;
    uint16_t window;
    struct tcp_offer offer;
    bool has_timestamp;
    uint32_t timestamp, timestamp_echo;
    struct range sacks[TCP_SACK_BLOCKS];
    size_t sack_count;
    struct iovec payload[2]; /* what comes in is all in the first */
    uint16_t segment_size;   /* going out: the device cuts a larger payload to this size */
};

/* Returns false if it is malformed. */
bool tcp_segment_parse(const struct ip_packet *packet, struct tcp_segment *out);
void tcp_segment_send(struct tcpip *stack, const struct tcp_segment *segment,
                      const struct tcpip_options *options);
/* Answers the segment with a reset, unless it is a reset itself. */
void tcp_segment_refuse(struct tcpip *stack, const struct tcp_segment *segment);

static inline int64_t tcp_segment_data_size(const struct tcp_segment *segment)
{
    return (int64_t)spans_total(segment->payload, ARRAY_SIZE(segment->payload));
}

/* The sequence number after the segment. SYN and FIN take one each. */
static inline int64_t tcp_segment_end(const struct tcp_segment *segment)
{
    return segment->sequence + tcp_segment_data_size(segment) + !!(segment->flags & SEGMENT_SYN) +
           !!(segment->flags & SEGMENT_FIN);
}

/* The number nearest to `near` that has the low 32 bits of `number`. */
static inline int64_t tcp_widen(int64_t number, int64_t near)
{
    return near + (int32_t)(uint32_t)(number - near);
}
