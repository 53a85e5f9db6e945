/*
 * The DNS allow-list: the addresses that allowed names have resolved to. The resolver adds entries, and the
 * gate consults them when a guest connects. The table is bounded, and evicts the least recently used entry.
 */
#pragma once

#include "base/list.h"
#include "base/map.h"
#include "policy/egress.h"

#define DNS_ALLOWLIST_MAX 4096

struct dns_allowlist_entry {
    struct map_node node;
    struct list link;
    struct ip_address address;
    char name[EGRESS_NAME_BYTES];
};

/* `name` is in canonical form. Adding it again counts as a use. Without memory nothing is added. */
void dns_allowlist_add(const char *name, const struct ip_address *address);
/* Iterates over the entries for `address`. Start with `previous` NULL. */
struct dns_allowlist_entry *dns_allowlist_next(const struct ip_address *address,
                                               struct dns_allowlist_entry *previous);
void dns_allowlist_note_use(struct dns_allowlist_entry *entry);
/* Forgets the names that `rules` do not allow. */
void dns_allowlist_prune(const struct egress_rules *rules);
