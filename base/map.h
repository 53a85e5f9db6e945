/*
 * Intrusive hash maps. The map knows only hashes: the caller compares keys among the nodes that match one.
 * A zeroed map is empty, and insertion cannot fail (without memory the chains just get longer).
 */
#pragma once

#include "base/macros.h"

struct map_node {
    struct map_node *next;
    uint64_t hash;
};

struct map {
    struct map_node **buckets; /* NULL while `only_bucket` serves */
    struct map_node *only_bucket;
    size_t mask, count;
};

/*
 * SipHash-1-3 of the eight bytes of `tweak` and then `data`, with only the size of `data` in the last word.
 */
uint64_t siphash(const uint64_t key[2], uint64_t tweak, const void *data, size_t size);

/* Keys the two hash functions, so that a guest cannot choose colliding names. Call before any insertion. */
void hash_seed(const uint64_t key[2]);
/* Hashes `data` together with `tweak` (a parent's address, for example). */
uint64_t hash_bytes(uint64_t tweak, const void *data, size_t size);
/* One-to-one: equal hashes mean equal numbers. */
uint64_t hash_number(uint64_t number);

void map_insert(struct map *map, struct map_node *node, uint64_t hash);
/* `node` must be in the map. */
void map_remove(struct map *map, struct map_node *node);
struct map_node *map_find(const struct map *map, uint64_t hash);
struct map_node *map_find_next(const struct map_node *node);
/* Visits all nodes: the one after `node`, or the first. Nothing may be inserted or removed meanwhile. */
struct map_node *map_next(const struct map *map, const struct map_node *node);
/* Frees the buckets, not the nodes. */
void map_destroy(struct map *map);

static inline void *map_entry_or_null(struct map_node *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

#define map_first(map, hash, type, member) \
    ((type *)map_entry_or_null(map_find(map, hash), offsetof(type, member)))

/* Declares `item` and visits each entry with this hash. */
#define map_for_each_match(item, map, hash, type, member) \
    for (type *item = map_first(map, hash, type, member); item; \
         item = map_entry_or_null(map_find_next(&item->member), offsetof(type, member)))
