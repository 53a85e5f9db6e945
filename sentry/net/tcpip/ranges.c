#include "sentry/net/tcpip/ranges.h"

#include <string.h>

#include "base/memory.h"

void ranges_free(struct ranges *ranges)
{
    memory_free(ranges->items);
    *ranges = (struct ranges){0};
}

static bool make_room(struct ranges *ranges)
{
    if (ranges->count == RANGES_LIMIT)
        return false;
    struct range *items = memory_resize(ranges->items, ROUND_UP(ranges->count + 1, 8) * sizeof(*items));
    if (items)
        ranges->items = items;
    return items != NULL;
}

bool ranges_add(struct ranges *ranges, struct range range)
{
    size_t first = 0;
    while (first < ranges->count && ranges->items[first].end < range.start)
        first++;
    size_t after = first;
    for (; after < ranges->count && ranges->items[after].start <= range.end; after++) {
        range.start = MIN(range.start, ranges->items[after].start);
        range.end = MAX(range.end, ranges->items[after].end);
    }
    if (after == first && !make_room(ranges))
        return false;
    memmove(ranges->items + first + 1, ranges->items + after, (ranges->count - after) * sizeof(range));
    ranges->items[first] = range;
    ranges->count = ranges->count + 1 - (after - first);
    return true;
}

const struct range *ranges_find(const struct ranges *ranges, struct range range)
{
    for (size_t i = 0; i < ranges->count && ranges->items[i].start < range.end; i++)
        if (ranges->items[i].end > range.start)
            return &ranges->items[i];
    return NULL;
}

int64_t ranges_advance(struct ranges *ranges, int64_t position)
{
    size_t reached = 0;
    for (; reached < ranges->count && ranges->items[reached].start <= position; reached++)
        position = MAX(position, ranges->items[reached].end);
    if (!reached)
        return position;
    ranges->count -= reached;
    memmove(ranges->items, ranges->items + reached, ranges->count * sizeof(struct range));
    if (!ranges->count)
        ranges_free(ranges);
    return position;
}
