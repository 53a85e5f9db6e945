#include "base/map.h"

#include <string.h>

#include "base/memory.h"

static uint64_t hash_key[2];

void hash_seed(const uint64_t key[2])
{
    memcpy(hash_key, key, sizeof(hash_key));
}

static uint64_t rotate(uint64_t value, int bits)
{
    return value << bits | value >> (64 - bits);
}

static inline __attribute__((always_inline)) void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline __attribute__((always_inline)) void sip_absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

uint64_t siphash(const uint64_t key[2], uint64_t tweak, const void *data, size_t size)
{
    uint64_t v[4] = {key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d, key[0] ^ 0x6c7967656e657261,
                     key[1] ^ 0x7465646279746573};
    const unsigned char *bytes = data;
    uint64_t word;
    sip_absorb(v, tweak);
    size_t at = 0;
    for (; size - at >= sizeof(word); at += sizeof(word)) {
        memcpy(&word, bytes + at, sizeof(word));
        sip_absorb(v, word);
    }
    word = (uint64_t)size << 56;
    for (int shift = 0; at < size; at++, shift += 8)
        word |= (uint64_t)bytes[at] << shift;
    sip_absorb(v, word);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t hash_bytes(uint64_t tweak, const void *data, size_t size)
{
    return siphash(hash_key, tweak, data, size);
}

uint64_t hash_number(uint64_t number)
{
    number = (number ^ hash_key[0]) * 0x9e3779b97f4a7c15;
    return number ^ number >> 32;
}

static struct map_node **bucket_of(struct map *map, uint64_t hash)
{
    return map->buckets ? &map->buckets[hash & map->mask] : &map->only_bucket;
}

static void link_node(struct map *map, struct map_node *node)
{
    struct map_node **bucket = bucket_of(map, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static void resize(struct map *map, size_t size)
{
    struct map resized = {.mask = size - 1, .count = map->count};
    resized.buckets = memory_array(size, sizeof(struct map_node *));
    if (!resized.buckets)
        return;
    for (size_t i = 0; i <= map->mask; i++) {
        for (struct map_node *node = *bucket_of(map, i), *next; node; node = next) {
            next = node->next;
            link_node(&resized, node);
        }
    }
    memory_free(map->buckets);
    *map = resized;
}

void map_insert(struct map *map, struct map_node *node, uint64_t hash)
{
    if (map->count >= 8 && map->count > map->mask)
        resize(map, MAX(16, (map->mask + 1) * 2));
    node->hash = hash;
    link_node(map, node);
    map->count++;
}

void map_remove(struct map *map, struct map_node *node)
{
    struct map_node **link = bucket_of(map, node->hash);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    map->count--;
    if (map->mask > 1024 && map->count < map->mask / 8)
        resize(map, (map->mask + 1) / 4);
}

static struct map_node *first_match(struct map_node *node, uint64_t hash)
{
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

struct map_node *map_find(const struct map *map, uint64_t hash)
{
    return first_match(*bucket_of((struct map *)map, hash), hash);
}

struct map_node *map_find_next(const struct map_node *node)
{
    return first_match(node->next, node->hash);
}

struct map_node *map_next(const struct map *map, const struct map_node *node)
{
    struct map_node *next = node ? node->next : NULL;
    for (size_t i = node ? (node->hash & map->mask) + 1 : 0; !next && i <= map->mask; i++)
        next = *bucket_of((struct map *)map, i);
    return next;
}

void map_destroy(struct map *map)
{
    memory_free(map->buckets);
    *map = (struct map){0};
}
