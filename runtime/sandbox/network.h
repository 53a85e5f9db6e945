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

/* The lists hold values of the options of `csbx update`. */
struct sandbox_network_change {
    bool revoke_all;
    struct policy_list revoke, allow;      /* rules of --allow-net; applied in this order */
    struct policy_list unpublish, publish; /* ports, in the caller's network namespace */
};

/*
 * Makes all of the change or none of it. Connections that lose their rule or their port are reset before it
 * returns. -EADDRINUSE means that a port is taken, and -EINVAL that a value is malformed or names something
 * to remove that is not there.
 */
int sandbox_update_network(const struct sandbox *sandbox, const struct sandbox_network_change *change,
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

/*
 * Gives secrets new values, which the next request carries; their stand-ins and hosts stay. Each rule is
 * NAME or NAME,file=PATH. Unlike the other calls it is not for a program with threads, since it wipes the
 * values from the caller's environment.
 */
int sandbox_rotate_secrets(const struct sandbox *sandbox, const struct policy_list *rules,
                           struct error *error);
