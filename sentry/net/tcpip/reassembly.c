/*
 * Reassembly of IP fragments. The oldest unfinished datagram is evicted for a new one, so a flood costs a
 * fixed amount and fragments that arrive together still get through. An overlap discards the datagram (RFC
 * 5722).
 */
#include "base/memory.h"
#include "sentry/net/tcpip/ranges.h"
#include "sentry/net/tcpip/stack.h"

#define REASSEMBLY_LIMIT 64
#define REASSEMBLY_TIMEOUT (TCPIP_REASSEMBLY_SECONDS * SECOND)
#define QUOTE_BYTES 128

struct reassembly {
    struct tcpip *stack;
    struct list link;
    struct timer timer;
    struct ip_packet packet; /* the first fragment's header, or any fragment's until that comes */
    uint8_t quote[QUOTE_BYTES];
    struct ranges arrived;
    uint8_t *data;
    size_t size;
    bool size_is_final;
};

static void reassembly_free(struct reassembly *reassembly)
{
    struct tcpip *stack = reassembly->stack;
    pool_remove(&stack->reassemblies, &reassembly->link);
    timer_cancel(stack->config.timers, &reassembly->timer);
    ranges_free(&reassembly->arrived);
    memory_free(reassembly->data);
    memory_free(reassembly);
}

static void give_up(struct reassembly *reassembly)
{
    DROP(reassembly->stack, fragment);
    reassembly_free(reassembly);
}

static void timed_out(struct timer *timer)
{
    give_up(container_of(timer, struct reassembly, timer));
}

void reassembly_forget_all(struct tcpip *stack)
{
    list_for_each_safe (reassembly, &stack->reassemblies.members, struct reassembly, link)
        reassembly_free(reassembly);
}

static bool same_datagram(const struct ip_packet *a, const struct ip_packet *b)
{
    return a->identifier == b->identifier && ip_address_equal(&a->source, &b->source) &&
           ip_address_equal(&a->destination, &b->destination) &&
           (a->protocol == b->protocol || !ip_address_is_v4(&a->source));
}

static struct reassembly *find_or_add(struct tcpip *stack, const struct ip_packet *fragment)
{
    struct pool *pool = &stack->reassemblies;
    list_for_each (reassembly, &pool->members, struct reassembly, link)
        if (same_datagram(&reassembly->packet, fragment))
            return reassembly;
    struct reassembly *reassembly = memory_alloc(sizeof(*reassembly));
    if (!reassembly)
        return NULL;
    *reassembly = (struct reassembly){.stack = stack, .timer.expire = timed_out, .packet = *fragment};
    pool_add(pool, &reassembly->link);
    timer_arm(stack->config.timers, &reassembly->timer, tcpip_now(stack) + REASSEMBLY_TIMEOUT);
    if (pool->count > REASSEMBLY_LIMIT)
        give_up(list_first(&pool->members, struct reassembly, link));
    return reassembly;
}

/* Returns false if the fragment contradicts the others or cannot be kept. */
static bool store(struct reassembly *reassembly, const struct ip_packet *fragment, struct range range)
{
    size_t end = (size_t)range.end;
    if (end > reassembly->size) {
        uint8_t *data = reassembly->size_is_final ? NULL : memory_resize(reassembly->data, end);
        if (!data)
            return false;
        reassembly->data = data;
        reassembly->size = end;
    }
    if ((!fragment->more_fragments && end < reassembly->size) || !ranges_add(&reassembly->arrived, range))
        return false;
    reassembly->size_is_final |= !fragment->more_fragments;
    memcpy(reassembly->data + range.start, fragment->payload.data, fragment->payload.size);
    if (!fragment->offset) {
        size_t size = MIN(fragment->whole.size, QUOTE_BYTES);
        reassembly->packet = *fragment;
        reassembly->packet.whole = READER_INIT(memcpy(reassembly->quote, fragment->whole.data, size), size);
    }
    return true;
}

void reassembly_input(struct tcpip *stack, const struct ip_packet *fragment)
{
    size_t size = fragment->payload.size;
    struct range range = {fragment->offset, (int64_t)(fragment->offset + size)};
    if (!size || range.end > IP_MAX_PACKET_BYTES || (fragment->more_fragments && size % 8))
        return DROP(stack, malformed);
    struct reassembly *reassembly = find_or_add(stack, fragment);
    if (!reassembly)
        return DROP(stack, no_memory);
    const struct range *known = ranges_find(&reassembly->arrived, range);
    if (known && range_contains(*known, range))
        return DROP(stack, fragment);
    if (known || !store(reassembly, fragment, range))
        return give_up(reassembly);
    struct range all = {0, (int64_t)reassembly->size};
    if (!reassembly->size_is_final || !range_contains(reassembly->arrived.items[0], all))
        return;

    struct ip_packet *packet = &reassembly->packet;
    packet->payload = READER_INIT(reassembly->data, reassembly->size);
    packet->checksum_trusted = false;
    packet->udp_segment_size = 0;
    stack->counters.reassembled++;
    ip_deliver(stack, packet);
    reassembly_free(reassembly);
}
