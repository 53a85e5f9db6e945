#include "broker/egress/dns_allowlist.h"

#include <stdio.h>

#include "base/memory.h"

static struct map by_address;
static struct list by_age = LIST_INIT(by_age);

static uint64_t hash_of(const struct ip_address *address)
{
    return hash_bytes(0, address, sizeof(*address));
}

struct grant *dns_allowlist_next(const struct ip_address *address, struct grant *previous)
{
    struct map_node *node =
        previous ? map_find_next(&previous->node) : map_find(&by_address, hash_of(address));
    while (node && !ip_address_equal(&container_of(node, struct grant, node)->address, address))
        node = map_find_next(node);
    return map_entry_or_null(node, offsetof(struct grant, node));
}

void dns_allowlist_note_use(struct grant *grant)
{
    list_remove(&grant->link);
    list_append(&by_age, &grant->link);
}

void dns_allowlist_add(const char *name, const struct ip_address *address)
{
    for (struct grant *grant = NULL; (grant = dns_allowlist_next(address, grant));)
        if (!strcmp(grant->name, name))
            return dns_allowlist_note_use(grant);

    if (by_address.count == DNS_ALLOWLIST_MAX) {
        struct grant *oldest = list_first(&by_age, struct grant, link);
        map_remove(&by_address, &oldest->node);
        list_remove(&oldest->link);
        memory_free(oldest);
    }
    struct grant *grant = memory_alloc(sizeof(*grant));
    if (!grant)
        return;
    grant->address = *address;
    snprintf(grant->name, sizeof(grant->name), "%s", name);
    map_insert(&by_address, &grant->node, hash_of(address));
    list_append(&by_age, &grant->link);
}
