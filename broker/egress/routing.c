#include "broker/egress/routing.h"

#include "broker/egress/dns_allowlist.h"
#include "broker/net/survey.h"
#include "policy/no_proxy.h"

static const struct upstream_proxy *proxy;
static bool has_unused_proxy;

void routing_init(const struct upstream_proxy *given, bool in_environment)
{
    has_unused_proxy = in_environment && !given;
    proxy = given;
}

const struct upstream_proxy *routing_proxy(void)
{
    return proxy;
}

enum audit_rule routing_hint(void)
{
    return has_unused_proxy ? AUDIT_PROXY : AUDIT_NO_RULE;
}

/* A proxy would take localhost for its own machine, and a name such as 0x7f000001 for an address. */
bool routing_defers_name(const char *name)
{
    const char *dot = strrchr(name, '.'), *last = dot ? dot + 1 : name;
    return proxy && strcmp(last, "localhost") != 0 && strncmp(last, "0x", 2) != 0 &&
           !no_proxy_matches(proxy->no_proxy, name, NULL, 0);
}

struct ip_address routing_placeholder_for(const char *name)
{
    for (uint64_t attempt = 0;; attempt++) {
        uint64_t hash = hash_bytes(attempt, name, strlen(name));
        struct ip_address address = IP_ADDRESS_V4(EGRESS_PLACEHOLDER_NETWORK, (uint8_t)hash,
                                                  (uint8_t)(hash >> 8), (uint8_t)(hash >> 16));
        const struct dns_allowlist_entry *holder = dns_allowlist_next(&address, NULL);
        if (!holder || !strcmp(holder->name, name))
            return address;
    }
}

bool routing_is_placeholder(const struct ip_address *address)
{
    return proxy && egress_is_placeholder(address);
}

/* To a proxy, such an address would mean another machine. */
static bool is_for_this_machine(const struct ip_address *address)
{
    return ip_address_is_loopback(address) || ip_address_is_any(address) ||
           ip_address_is_link_local(address) ||
           ip_address_starts_alike(address, &IP_ADDRESS_V4(169, 254, 0, 0), 8 * IP_V4_OFFSET + 16);
}

bool routing_takes_proxy(const char *name, const struct ip_endpoint *endpoint)
{
    const struct ip_address *address = &endpoint->address;
    return routing_is_placeholder(address) ||
           (proxy && !is_for_this_machine(address) &&
            !no_proxy_matches(proxy->no_proxy, name, address, endpoint->port));
}

static bool is_own(const struct ip_address *address)
{
    return ip_address_is_loopback(address) || ip_address_is_any(address) ||
           (!routing_is_placeholder(address) && network_is_own_address(address));
}

/* A proxy on this machine may listen at all of its addresses. */
bool routing_is_proxy_itself(const char *name, const struct ip_endpoint *endpoint)
{
    if (!proxy || endpoint->port != proxy->url.endpoint.port)
        return false;
    for (size_t i = 0; i < proxy->address_count; i++)
        if (ip_address_equal(&proxy->addresses[i], &endpoint->address) ||
            (is_own(&endpoint->address) && is_own(&proxy->addresses[i])))
            return true;
    return *name && !strcmp(name, proxy->url.name);
}
