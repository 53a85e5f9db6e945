/*
 * SYN cookies (RFC 4987). Our sequence number is a keyed hash with the peer's MSS in its low bits. The rest
 * of the peer's offer goes in the low bits of our timestamp, so it is kept only if the peer has timestamps.
 */
#include "sentry/net/tcpip/tcp.h"

#define PERIOD (64 * SECOND)
#define MSS_MASK 7U
#define SCALE_MASK 0x0fU /* all ones for no scaling */
#define SACK_BIT 0x10U
#define OFFER_MASK (SCALE_MASK | SACK_BIT)

static const uint16_t mss_steps[MSS_MASK + 1] = {88, 536, 1220, 1360, 1410, 1440, 1460, 8940};

static uint32_t cookie_for(const struct tcpip *stack, const struct tcp_segment *syn, int64_t period,
                           uint32_t step)
{
    uint64_t extra = (uint64_t)period << 35 | (uint64_t)step << 32 | (uint32_t)syn->sequence;
    return (tcpip_secret_hash(stack, SECRET_COOKIE, &syn->local, &syn->remote, extra) & ~MSS_MASK) | step;
}

void tcp_cookie_encode(struct tcpip *stack, const struct tcp_segment *syn, struct tcp_segment *reply)
{
    int64_t now = tcpip_now(stack);
    uint32_t step = syn->offer.mss ? MSS_MASK : 1;
    while (step && syn->offer.mss && mss_steps[step] > syn->offer.mss)
        step--;
    reply->sequence = cookie_for(stack, syn, now / PERIOD, step);
    stack->cookies_valid_until = now + 2 * PERIOD;
    stack->counters.cookies_sent++;

    uint32_t offer = (syn->offer.scaling ? syn->offer.scale : SCALE_MASK) | (syn->offer.sack ? SACK_BIT : 0);
    /* The timestamp is only ever moved back, or the peer would take our next one for an old one. */
    reply->timestamp -= (reply->timestamp - offer) & OFFER_MASK;
    if (!syn->has_timestamp)
        reply->offer.scaling = reply->offer.sack = false;
}

bool tcp_cookie_decode(const struct tcpip *stack, const struct tcp_segment *ack, struct tcp_segment *syn)
{
    uint32_t cookie = (uint32_t)(ack->acknowledgement - 1), step = cookie & MSS_MASK;
    uint32_t offer = ack->has_timestamp ? ack->timestamp_echo : SCALE_MASK;
    bool scaling = (offer & SCALE_MASK) != SCALE_MASK;
    *syn = *ack;
    syn->sequence--;
    syn->offer = (struct tcp_offer){.mss = mss_steps[step],
                                    .scaling = scaling,
                                    .scale = scaling ? offer & SCALE_MASK : 0,
                                    .sack = offer & SACK_BIT};
    int64_t period = tcpip_now(stack) / PERIOD;
    return cookie == cookie_for(stack, syn, period, step) ||
           cookie == cookie_for(stack, syn, period - 1, step);
}
