#include "broker/egress/dns_allowlist.h"

#include <stdio.h>

#include "base/memory.h"

static struct map by_address;
static struct list by_age = LIST_INIT(by_age);

static uint64_t hash_of(const struct ip_address *address)
{
    return hash_bytes(0, address, sizeof(*address));
}

struct dns_allowlist_entry *dns_allowlist_next(const struct ip_address *address,
                                               struct dns_allowlist_entry *previous)
{
    struct map_node *node =
        previous ? map_find_next(&previous->node) : map_find(&by_address, hash_of(address));
    while (node && !ip_address_equal(&container_of(node, struct dns_allowlist_entry, node)->address, address))
        node = map_find_next(node);
    return map_entry_or_null(node, offsetof(struct dns_allowlist_entry, node));
}

void dns_allowlist_note_use(struct dns_allowlist_entry *entry)
{
    list_remove(&entry->link);
    list_append(&by_age, &entry->link);
}

static void remove_entry(struct dns_allowlist_entry *entry)
{
    map_remove(&by_address, &entry->node);
    list_remove(&entry->link);
    memory_free(entry);
}

void dns_allowlist_prune(const struct egress_rules *rules)
{
    list_for_each_safe (entry, &by_age, struct dns_allowlist_entry, link)
        if (!egress_resolves(rules, entry->name))
            remove_entry(entry);
}

void dns_allowlist_add(const char *name, const struct ip_address *address)
{
    for (struct dns_allowlist_entry *entry = NULL; (entry = dns_allowlist_next(address, entry));)
        if (!strcmp(entry->name, name))
            return dns_allowlist_note_use(entry);

    if (by_address.count == DNS_ALLOWLIST_MAX)
        remove_entry(list_first(&by_age, struct dns_allowlist_entry, link));
    struct dns_allowlist_entry *entry = memory_alloc(sizeof(*entry));
    if (!entry)
        return;
    entry->address = *address;
    snprintf(entry->name, sizeof(entry->name), "%s", name);
    map_insert(&by_address, &entry->node, hash_of(address));
    list_append(&by_age, &entry->link);
}
