/*
 * Which parts of a stream or a datagram have arrived: a bounded, sorted set of ranges. Zeroed, it is empty.
 */
#pragma once

#include "base/macros.h"

#define RANGES_LIMIT 256

struct range {
    int64_t start, end; /* `end` is not in it */
};

struct ranges {
    struct range *items; /* no two touch */
    size_t count;
};

void ranges_free(struct ranges *ranges);
/* Fails, with no change, without memory or if the set would exceed its limit of ranges. */
bool ranges_add(struct ranges *ranges, struct range range);
/* The first that overlaps `range`, or NULL. */
const struct range *ranges_find(const struct ranges *ranges, struct range range);
/* Removes the ranges that start at or before `position`. Returns how far they extend it. */
int64_t ranges_advance(struct ranges *ranges, int64_t position);

static inline bool range_contains(struct range outer, struct range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}
