#include "api/mcp/lines.h"

#include <string.h>

static void add_part(struct lines *lines, const char *bytes, size_t size)
{
    bool was_dropping = lines->dropping, had_id = lines->scanner.done;
    if (!lines->dropping) {
        buffer_append(&lines->line, bytes, size);
        if (!lines->line.failed)
            return;
        lines->dropping = true;
        id_scanner_feed(&lines->scanner, lines->line.data, lines->line.size);
    }
    id_scanner_feed(&lines->scanner, bytes, size);
    if (!was_dropping || had_id != lines->scanner.done)
        lines->too_long(&lines->scanner.id);
}

void lines_finish(struct lines *lines)
{
    if (!lines->dropping)
        lines->complete(buffer_text(&lines->line), lines->line.size);
    size_t limit = lines->line.limit;
    buffer_free(&lines->line);
    *lines = (struct lines){lines->complete, lines->too_long, .line = BUFFER_INIT(limit)};
}

void lines_feed(struct lines *lines, const char *bytes, size_t size)
{
    for (struct reader rest = READER_INIT(bytes, size); rest.size;) {
        const uint8_t *end = memchr(rest.data, '\n', rest.size);
        size_t length = end ? (size_t)(end - rest.data) : rest.size;
        add_part(lines, reader_take(&rest, length), length);
        if (end) {
            reader_u8(&rest);
            lines_finish(lines);
        }
    }
}
