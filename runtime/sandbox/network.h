/*
 * A lasting sandbox's network: its published ports, and its rules. The broker holds both, and audits each
 * change. The calls follow the rules of sandbox.h, and work on a paused sandbox too.
 */
#pragma once

#include "base/net/address.h"
#include "runtime/sandbox/sandbox.h"

/*
 * Returns a blocking stream socket that is connected to the guests' listener on TCP `port`, at whatever
 * address that listens; or -errno, which is -ECONNREFUSED if there is none, and -EAGAIN if 1,024 such
 * connections wait for it. The connection is metered and audited as one that came in. A half-close passes in
 * both directions, and a guest's reset reads as an end of file or as ECONNRESET.
 */
int sandbox_dial(const struct sandbox *sandbox, uint16_t port, struct error *error);

struct published_port; /* policy/published_port.h */

/*
 * Listens at `port->host` in the caller's network namespace, for the guests' listener on `port->guest`. A
 * host port of 0 is replaced by a free one. Returns -EADDRINUSE if the port is taken.
 */
int sandbox_publish(const struct sandbox *sandbox, struct published_port *port, struct error *error);
/* Stops listening there, and resets the connections that came in there. Returns -EINVAL if it does not. */
int sandbox_unpublish(const struct sandbox *sandbox, const struct ip_endpoint *host, struct error *error);

/*
 * Changes the rules of --allow-net, in this order and all at once or not at all. Connections that lose their
 * rule are reset before it returns. -EINVAL means a malformed rule, or that one to revoke is not in force.
 */
struct sandbox_rule_change {
    bool revoke_all;
    struct policy_list revoke, allow;
};
int sandbox_update_rules(const struct sandbox *sandbox, const struct sandbox_rule_change *change,
                         struct error *error);

/*
 * For a client that may only narrow the owner's rules. Of what those allow, a destination is refused if
 * `denied` covers it and `excepted` does not. Each call replaces both lists, so two empty ones lift the
 * narrowing. Both are spelt as --allow-net takes them, with at most 1,024 entries, but `denied` takes no host
 * name. There 0.0.0.0/0 or ::/0 stands for all addresses of both versions, and for looking up any name.
 */
int sandbox_narrow_rules(const struct sandbox *sandbox, const struct policy_list *denied,
                         const struct policy_list *excepted, struct error *error);

/* What is in force. Each buffer holds strings, each with its NUL, in the spelling of the option. */
struct sandbox_network {
    struct buffer ports, allowed, denied, excepted;
};

/* Either way the caller frees `out`, which starts zeroed. */
int sandbox_describe_network(const struct sandbox *sandbox, struct sandbox_network *out, struct error *error);
void sandbox_network_free(struct sandbox_network *network);
