/* Creating, configuring and destroying a stack, and its keyed hash and rate limiter. */
#include "sentry/net/tcpip/stack.h"

#include <errno.h>

#include "base/memory.h"

#define MIN_LINK_MTU 576

static bool prefix_is_valid(const struct ip_prefix *prefix)
{
    return prefix->length <= (ip_address_is_v4(&prefix->address) ? 32 : 128);
}

static bool config_is_valid(const struct tcpip_config *config)
{
    for (size_t i = 0; i < config->address_count; i++)
        if (!prefix_is_valid(&config->addresses[i]))
            return false;
    for (size_t i = 0; i < config->route_count; i++)
        if (!prefix_is_valid(&config->routes[i].destination))
            return false;
    return config->mtu >= MIN_LINK_MTU;
}

static void flush_timer_expired(struct timer *timer)
{
    tcpip_flush(container_of(timer, struct tcpip, flush_timer));
}

int tcpip_reconfigure(struct tcpip *stack, const struct tcpip_config *config)
{
    if (!config_is_valid(config))
        return -EINVAL;
    void *addresses = memory_copy(config->addresses, config->address_count * sizeof(*config->addresses));
    void *routes = memory_copy(config->routes, config->route_count * sizeof(*config->routes));
    if (!addresses || !routes) {
        memory_free(addresses);
        memory_free(routes);
        return -ENOMEM;
    }
    struct tcpip_config *own = &stack->config;
    memory_free((void *)own->addresses);
    memory_free((void *)own->routes);
    memcpy(own->mac, config->mac, sizeof(own->mac));
    own->mtu = MIN(config->mtu, IP_MAX_PACKET_BYTES);
    own->addresses = addresses;
    own->address_count = config->address_count;
    own->routes = routes;
    own->route_count = config->route_count;
    return 0;
}

int tcpip_create(const struct tcpip_config *config, struct tcpip **out)
{
    struct tcpip *stack = memory_alloc(sizeof(*stack));
    if (!stack)
        return -ENOMEM;
    list_init(&stack->resolved.members);
    list_init(&stack->unresolved.members);
    list_init(&stack->reassemblies.members);
    list_init(&stack->pending);
    for (size_t i = 0; i < TCP_POOL_COUNT; i++)
        list_init(&stack->pools[i].members);
    stack->flush_timer.expire = flush_timer_expired;

    stack->config = *config;
    stack->config.addresses = NULL;
    stack->config.routes = NULL;
    int err = tcpip_reconfigure(stack, config);
    if (err)
        tcpip_destroy(stack);
    else
        *out = stack;
    return err;
}

void tcpip_destroy(struct tcpip *stack)
{
    tcp_forget_all(stack);
    reassembly_forget_all(stack);
    neighbour_forget_all(stack);
    timer_cancel(stack->config.timers, &stack->flush_timer);
    memory_free((void *)stack->config.addresses);
    memory_free((void *)stack->config.routes);
    memory_free(stack);
}

const struct tcpip_counters *tcpip_counters(const struct tcpip *stack)
{
    return &stack->counters;
}

uint32_t tcpip_secret_hash(const struct tcpip *stack, enum secret_use use, const struct ip_endpoint *local,
                           const struct ip_endpoint *remote, uint64_t extra)
{
    struct {
        uint64_t secret, extra;
        struct ip_endpoint local, remote;
        uint32_t use;
    } input = {stack->config.secret[1], extra, *local, *remote, use};
    _Static_assert(sizeof(input) == 2 * sizeof(uint64_t) + 2 * sizeof(*local) + sizeof(uint32_t), "padding");
    return (uint32_t)hash_bytes(stack->config.secret[0], &input, sizeof(input));
}

bool tcpip_rate_allows(struct tcpip *stack, int64_t *state, int64_t interval, int burst)
{
    /* The state is the time at which the whole burst is available again. */
    int64_t now = tcpip_now(stack);
    if (*state > now + (burst - 1) * interval) {
        DROP(stack, rate_limit);
        return false;
    }
    *state = MAX(*state, now) + interval;
    return true;
}
