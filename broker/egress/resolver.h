/*
 * The DNS server that guests reach under egress rules. Only allowed names resolve, and their addresses enter
 * the DNS allow-list (dns_allowlist.h). upstream.h asks the real servers.
 */
#pragma once

#include "base/buffer.h"
#include "base/net/address.h"
#include "protocol/audit_actor.h"

#define RESOLVER_MAX_LOOKUPS 256

struct resolver_client {
    size_t largest_reply;
    /* May be called from resolver_ask(), and must not free the client. `server` is what that was given. */
    void (*reply)(struct resolver_client *client, const struct ip_endpoint *server, struct reader message);
};

/*
 * Reads the files under the broker's present root. Only the first call counts. Before it, no name resolves.
 * With `rules_may_change`, it keeps what resolver_follow_rules() needs.
 */
void resolver_read_files(int fd_directory, bool rules_may_change);
/* Call when the rules have changed. */
void resolver_follow_rules(void);

/* Whether traffic to `destination` is redirected to this resolver. */
bool resolver_takes(const struct ip_endpoint *destination);
/* Returns false, with no reply to come, for a message that is no query. */
bool resolver_ask(struct resolver_client *client, struct audit_actor actor, const struct ip_endpoint *server,
                  struct reader message);
/* Call before freeing a client. */
void resolver_forget(struct resolver_client *client);

/* Without rules, guests ask their own servers. This reads those servers' replies, for the audit log. */
void resolver_overhear(struct audit_actor actor, struct reader message);
