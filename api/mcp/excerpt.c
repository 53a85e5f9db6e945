#include "api/mcp/excerpt.h"

#include <inttypes.h>
#include <string.h>

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

struct excerpt excerpt_make(uint64_t limit)
{
    return (struct excerpt){BUFFER_INIT(EXCERPT_MAX_BYTES), {.limit = MIN(limit, EXCERPT_MAX_BYTES)}};
}

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->head);
    truncation_free(&excerpt->truncation);
}

void excerpt_add(struct excerpt *excerpt, const void *bytes, size_t size)
{
    ssize_t head_size = truncation_add(&excerpt->truncation, bytes, size);
    excerpt->head.failed |= head_size < 0;
    buffer_append(&excerpt->head, bytes, (size_t)MAX(head_size, 0));
}

static void append_without_nul(struct buffer *out, const void *bytes, size_t size)
{
    for (struct reader rest = READER_INIT(bytes, size); rest.size;) {
        size_t length = strnlen((const char *)rest.data, rest.size);
        buffer_append(out, reader_take(&rest, length), length);
        if (reader_take(&rest, 1))
            buffer_append(out, REPLACEMENT_CHARACTER, strlen(REPLACEMENT_CHARACTER));
        else
            break;
    }
}

void excerpt_take(struct excerpt *excerpt, const char *advice, struct buffer *out)
{
    struct iovec tail[2];
    uint64_t omitted = truncation_tail(&excerpt->truncation, tail), limit = excerpt->truncation.limit;
    append_without_nul(out, excerpt->head.data, excerpt->head.size);
    if (omitted)
        buffer_printf(out, "%s[%" PRIu64 " bytes left out; %s]\n",
                      excerpt->truncation.head_ends_line ? "" : "\n", omitted, advice);
    for (size_t i = 0; i < ARRAY_SIZE(tail); i++)
        append_without_nul(out, tail[i].iov_base, tail[i].iov_len);
    out->failed |= excerpt->head.failed;
    excerpt_free(excerpt);
    *excerpt = excerpt_make(limit);
}
