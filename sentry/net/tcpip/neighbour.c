/*
 * The neighbour cache (Linux's net/core/neighbour.c), for both IP versions. A stale entry that is in use is
 * solicited again, and is removed if nobody answers. Unresolved entries have a pool of their own, so that
 * replies to forged sources cannot evict a working neighbour.
 */
#include "base/memory.h"
#include "sentry/net/tcpip/stack.h"

#define RESOLVED_LIMIT 1024
#define UNRESOLVED_LIMIT 256
#define WAITING_LIMIT_EACH (256 * KIB)
#define WAITING_LIMIT (2 * MIB)
#define SOLICITATIONS 3
#define SOLICITATION_INTERVAL SECOND
#define FRESH_FOR (30 * SECOND)

struct waiting_frame {
    struct list link;
    struct virtio_net_hdr offload;
    size_t size;
    uint8_t data[];
};

struct neighbour {
    struct tcpip *stack;
    struct map_node node;
    struct pool *pool;
    struct list link;
    struct ip_address address;
    uint8_t mac[MAC_ADDRESS_BYTES];
    int64_t stale_at;
    struct timer timer; /* armed while the address is being solicited */
    int solicitations;
    struct list waiting;
    size_t waiting_bytes;
};

static uint64_t address_hash(const struct ip_address *address)
{
    return hash_bytes(0, address, sizeof(*address));
}

static struct neighbour *find(const struct tcpip *stack, const struct ip_address *address)
{
    map_for_each_match (neighbour, &stack->neighbours, address_hash(address), struct neighbour, node)
        if (ip_address_equal(&neighbour->address, address))
            return neighbour;
    return NULL;
}

/* Hands the waiting frames to `frames`, whose owner frees them. */
static void take_waiting(struct neighbour *neighbour, struct list *frames)
{
    list_splice(frames, &neighbour->waiting);
    neighbour->stack->waiting_bytes -= neighbour->waiting_bytes;
    neighbour->waiting_bytes = 0;
}

static void forget(struct neighbour *neighbour, bool report)
{
    struct tcpip *stack = neighbour->stack;
    struct list frames = LIST_INIT(frames);
    take_waiting(neighbour, &frames);
    timer_cancel(stack->config.timers, &neighbour->timer);
    map_remove(&stack->neighbours, &neighbour->node);
    pool_remove(neighbour->pool, &neighbour->link);
    memory_free(neighbour);

    /* The entry is removed before the errors are reported, because a handler may send again. */
    list_for_each_safe (frame, &frames, struct waiting_frame, link) {
        struct reader packet = READER_INIT(frame->data, frame->size);
        reader_take(&packet, sizeof(struct ethernet_header));
        DROP(stack, no_neighbour);
        if (report)
            icmp_report_no_neighbour(stack, packet);
        memory_free(frame);
    }
}

static void forget_beyond(struct pool *pool, size_t limit)
{
    list_for_each_safe (neighbour, &pool->members, struct neighbour, link) {
        if (pool->count <= limit)
            break;
        forget(neighbour, false);
    }
}

void neighbour_forget_all(struct tcpip *stack)
{
    forget_beyond(&stack->resolved, 0);
    forget_beyond(&stack->unresolved, 0);
    map_destroy(&stack->neighbours);
}

static void solicit(struct timer *timer)
{
    struct neighbour *neighbour = container_of(timer, struct neighbour, timer);
    struct tcpip *stack = neighbour->stack;
    if (neighbour->solicitations++ == SOLICITATIONS)
        return forget(neighbour, true);
    timer_arm(stack->config.timers, timer, tcpip_now(stack) + SOLICITATION_INTERVAL);
    discovery_solicit(stack, &neighbour->address);
}

static struct neighbour *add(struct tcpip *stack, const struct ip_address *address)
{
    forget_beyond(&stack->unresolved, UNRESOLVED_LIMIT - 1);
    struct neighbour *neighbour = memory_alloc(sizeof(*neighbour));
    if (!neighbour)
        return NULL;
    *neighbour = (struct neighbour){
        .stack = stack, .pool = &stack->unresolved, .address = *address, .timer.expire = solicit};
    list_init(&neighbour->waiting);
    pool_add(neighbour->pool, &neighbour->link);
    map_insert(&stack->neighbours, &neighbour->node, address_hash(address));
    return neighbour;
}

/* Makes the entry the most recently used of the resolved ones. */
static void touch(struct neighbour *neighbour)
{
    pool_remove(neighbour->pool, &neighbour->link);
    neighbour->pool = &neighbour->stack->resolved;
    pool_add(neighbour->pool, &neighbour->link);
}

void neighbour_learn(struct tcpip *stack, const struct ip_address *address, const uint8_t *mac, bool create)
{
    if (mac[0] & 1 || !ip_is_peer(stack, address))
        return;
    struct neighbour *neighbour = find(stack, address);
    if (!neighbour && create)
        neighbour = add(stack, address);
    if (!neighbour)
        return;
    memcpy(neighbour->mac, mac, MAC_ADDRESS_BYTES);
    neighbour->stale_at = tcpip_now(stack) + FRESH_FOR;
    neighbour->solicitations = 0;
    timer_cancel(stack->config.timers, &neighbour->timer);
    touch(neighbour);

    struct list frames = LIST_INIT(frames);
    take_waiting(neighbour, &frames);
    list_for_each_safe (frame, &frames, struct waiting_frame, link) {
        ethernet_transmit(stack, mac, &frame->offload, &(struct iovec){frame->data, frame->size}, 1);
        memory_free(frame);
    }
    forget_beyond(&stack->resolved, RESOLVED_LIMIT);
}

static void keep_waiting(struct neighbour *neighbour, const struct ethernet_frame *frame)
{
    struct tcpip *stack = neighbour->stack;
    size_t size = spans_total(frame->spans, TCPIP_FRAME_SPANS), cost = sizeof(struct waiting_frame) + size;
    if (neighbour->waiting_bytes + cost > WAITING_LIMIT_EACH || stack->waiting_bytes + cost > WAITING_LIMIT)
        return DROP(stack, no_neighbour);
    struct waiting_frame *copy = memory_alloc_raw(cost);
    if (!copy)
        return DROP(stack, no_memory);
    copy->offload = frame->offload;
    copy->size = size;
    uint8_t *at = copy->data;
    for (size_t i = 0; i < TCPIP_FRAME_SPANS; i++)
        if (frame->spans[i].iov_len)
            at = mempcpy(at, frame->spans[i].iov_base, frame->spans[i].iov_len);
    list_append(&neighbour->waiting, &copy->link);
    neighbour->waiting_bytes += cost;
    stack->waiting_bytes += cost;
}

static void send_to_group(struct tcpip *stack, const struct ip_address *group, struct ethernet_frame *frame)
{
    const uint8_t *bytes = group->bytes;
    const uint8_t v4[] = {0x01, 0x00, 0x5e, bytes[13] & 0x7f, bytes[14], bytes[15]};
    const uint8_t v6[] = {0x33, 0x33, bytes[12], bytes[13], bytes[14], bytes[15]};
    const uint8_t *mac = ethernet_broadcast;
    if (ip_address_is_multicast(group))
        mac = ip_address_is_v4(group) ? v4 : v6;
    ethernet_transmit(stack, mac, &frame->offload, frame->spans, TCPIP_FRAME_SPANS);
}

void neighbour_send(struct tcpip *stack, const struct ip_address *next_hop, struct ethernet_frame *frame)
{
    if (ip_is_group(stack, next_hop))
        return send_to_group(stack, next_hop, frame);
    struct neighbour *neighbour = find(stack, next_hop);
    if (!neighbour)
        neighbour = add(stack, next_hop);
    if (!neighbour)
        return DROP(stack, no_memory);

    if (neighbour->pool == &stack->resolved) {
        touch(neighbour);
        ethernet_transmit(stack, neighbour->mac, &frame->offload, frame->spans, TCPIP_FRAME_SPANS);
    } else {
        keep_waiting(neighbour, frame);
    }
    if (!neighbour->timer.armed && tcpip_now(stack) >= neighbour->stale_at)
        solicit(&neighbour->timer);
}
