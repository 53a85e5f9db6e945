#include "proxy/echo_filter.h"

#include <string.h>

#include "base/buffer_queue.h"
#include "base/memory.h"

struct echo_pattern {
    uint8_t *bytes; /* the pattern, and then its replacement */
    size_t size, replacement_size;
    size_t next; /* during a scan: where it next occurs, or SIZE_MAX */
};

void echo_filter_free(struct echo_filter *filter)
{
    for (size_t i = 0; i < filter->count; i++)
        memory_free(filter->patterns[i].bytes);
    memory_free(filter->patterns);
    buffer_free(&filter->held);
    *filter = (struct echo_filter){0};
}

void echo_filter_add(struct echo_filter *filter, struct reader pattern, struct reader replacement)
{
    if (!pattern.size)
        return;
    for (const struct echo_pattern *known = filter->patterns;
         known && known < filter->patterns + filter->count; known++)
        if (known->size == pattern.size && !memcmp(known->bytes, pattern.data, pattern.size))
            return;
    struct echo_pattern *patterns = memory_resize(filter->patterns, (filter->count + 1) * sizeof(*patterns));
    filter->patterns = patterns ?: filter->patterns;
    uint8_t *bytes = patterns ? memory_alloc_raw(pattern.size + replacement.size) : NULL;
    filter->failed |= !bytes;
    if (!bytes)
        return;
    memcpy(mempcpy(bytes, pattern.data, pattern.size), replacement.data, replacement.size);
    patterns[filter->count++] =
        (struct echo_pattern){bytes, pattern.size, .replacement_size = replacement.size};
    filter->longest = MAX(filter->longest, pattern.size);
    filter->changes_length |= pattern.size != replacement.size;
    filter->held.limit = SIZE_MAX / 4;
}

static void find_next(struct echo_pattern *pattern, struct reader text, size_t from)
{
    const uint8_t *at = memmem(text.data + from, text.size - from, pattern->bytes, pattern->size);
    pattern->next = at ? (size_t)(at - text.data) : SIZE_MAX;
}

static void replace(const struct echo_filter *filter, const struct echo_pattern *pattern, struct buffer *out)
{
    size_t size = filter->keeps_length ? pattern->size : pattern->replacement_size;
    char *room = buffer_extend(out, size);
    if (room)
        memcpy(memset(room, 'x', size), pattern->bytes + pattern->size, MIN(size, pattern->replacement_size));
}

/*
 * Passes the text up to `limit`, or to the end of a match that starts before that, and returns how far it
 * got. The leftmost match wins, and of two at one place the longer.
 */
static size_t scan(struct echo_filter *filter, struct reader text, size_t limit, struct buffer *out)
{
    out->failed |= filter->failed || filter->held.failed;
    size_t done = 0;
    for (bool fresh = true; done < limit; fresh = false) {
        const struct echo_pattern *first = NULL;
        for (size_t i = 0; i < filter->count; i++) {
            struct echo_pattern *pattern = &filter->patterns[i];
            if (fresh || pattern->next < done)
                find_next(pattern, text, done);
            if (pattern->next < limit && (!first || pattern->next < first->next ||
                                          (pattern->next == first->next && pattern->size > first->size)))
                first = pattern;
        }
        size_t end = first ? first->next : limit;
        buffer_append(out, text.data + done, end - done);
        if (first)
            replace(filter, first, out);
        done = first ? end + first->size : end;
    }
    return done;
}

static void pass_held(struct echo_filter *filter, size_t limit, struct buffer *out)
{
    struct buffer *held = &filter->held;
    buffer_drop(held, scan(filter, READER_INIT(held->data, held->size), limit, out));
}

/* Where the bytes start that a pattern could continue beyond the end. */
static size_t open_end(const struct echo_filter *filter)
{
    const struct buffer *held = &filter->held;
    size_t size = MIN(held->size, filter->longest - 1);
    const char *feed = size ? memrchr(held->data + held->size - size, '\n', size) : NULL;
    return feed ? (size_t)(feed + 1 - held->data) : held->size - size;
}

void echo_filter_feed(struct echo_filter *filter, struct reader piece, struct buffer *out)
{
    if (!filter->count)
        return echo_filter_apply(filter, piece, out);
    buffer_append(&filter->held, piece.data, piece.size);
    filter->failed |= filter->held.failed;
    pass_held(filter, open_end(filter), out);
}

static bool starts_pattern(const struct echo_filter *filter, const char *bytes, size_t size)
{
    for (size_t i = 0; i < filter->count; i++)
        if (size < filter->patterns[i].size && !memcmp(filter->patterns[i].bytes, bytes, size))
            return true;
    return false;
}

void echo_filter_release(struct echo_filter *filter, struct buffer *out)
{
    const struct buffer *held = &filter->held;
    size_t limit = 0;
    while (limit < held->size && !starts_pattern(filter, held->data + limit, held->size - limit))
        limit++;
    pass_held(filter, limit, out);
}

void echo_filter_finish(struct echo_filter *filter, struct buffer *out)
{
    pass_held(filter, filter->held.size, out);
}

void echo_filter_apply(struct echo_filter *filter, struct reader text, struct buffer *out)
{
    scan(filter, text, text.size, out);
}
