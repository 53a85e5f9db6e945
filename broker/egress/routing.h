/*
 * Which way a connection takes under --proxy. The proxy resolves names, so the resolver answers a guest with
 * a placeholder: an address in 240.0.0.0/8, which no network routes, and which the DNS allow-list ties to the
 * name. Without a proxy, all goes directly and there are no placeholders.
 */
#pragma once

#include "policy/proxy_url.h"
#include "protocol/audit_record.h"

/* Keeps `proxy`, which may be NULL. `in_environment` says that the caller has https_proxy set. */
void routing_init(const struct upstream_proxy *proxy, bool in_environment);
const struct upstream_proxy *routing_proxy(void);
/* The `rule` for the record of a lookup or an outward connection: AUDIT_PROXY if a failure should suggest it.
 */
enum audit_rule routing_hint(void);

/* Whether the name is left to the proxy to resolve. */
bool routing_defers_name(const char *name);
/* Returns the name's placeholder, which the caller adds to the DNS allow-list. */
struct ip_address routing_placeholder_for(const char *name);
bool routing_is_placeholder(const struct ip_address *address);

/* In these two, `name` is the one that resolved to the endpoint's address, or empty. */
bool routing_takes_proxy(const char *name, const struct ip_endpoint *endpoint);
bool routing_is_proxy_itself(const char *name, const struct ip_endpoint *endpoint);
