#include "proxy/http/path.h"

#include <ctype.h>
#include <string.h>

#include "base/utf8.h"
#include "policy/http_rule.h"

static bool is_utf8(const struct buffer *text)
{
    uint32_t code;
    for (size_t at = 0, length; at < text->size; at += length)
        if (!(length = utf8_decode((const uint8_t *)text->data + at, text->size - at, &code)))
            return false;
    return true;
}

/* Whether a server could take some part of a decoded segment for "." or "..", as in "..;" or "a%2F..". */
static bool hides_dots(const char *segment)
{
    for (const char *part = segment;;) {
        size_t dots = strspn(part, "."), length = strspn(part, ". ");
        if (dots && (!part[length] || strchr(";%", part[length])))
            return true;
        part = strstr(part, "%2F");
        if (!part)
            return false;
        part += strlen("%2F");
    }
}

static bool is_escaped_twice(const char *segment)
{
    for (const char *at = segment; (at = strstr(at, "%25")); at++)
        if (isxdigit((unsigned char)at[3]) && isxdigit((unsigned char)at[4]))
            return true;
    return false;
}

static void drop_last_segment(struct buffer *path)
{
    const char *slash = strrchr(buffer_text(path), '/');
    if (slash)
        buffer_truncate(path, (size_t)(slash - path->data));
}

static const char *add_segment(struct reader raw, struct buffer *sent, struct buffer *normal)
{
    AUTO_BUFFER struct buffer decoded = BUFFER_INIT(raw.size);
    if (!http_path_decode((const char *)raw.data, raw.size, &decoded))
        return "the path has a backslash, a control character or an invalid escape";
    if (!is_utf8(&decoded))
        return "the path is not UTF-8";
    if (hides_dots(buffer_text(&decoded)))
        return "the path has a disguised dot segment";
    if (is_escaped_twice(buffer_text(&decoded)))
        return "the path is escaped twice";
    buffer_append(sent, "/", 1);
    buffer_append(sent, raw.data, raw.size);
    buffer_append(normal, "/", 1);
    for (const char *byte = buffer_text(&decoded); *byte; byte++)
        buffer_append(normal, *byte == '*' ? "%2A" : byte, *byte == '*' ? 3 : 1);
    return NULL;
}

const char *path_resolve(struct reader raw, struct buffer *sent, struct buffer *normal)
{
    while (reader_u8(&raw) == '/') {
        const uint8_t *slash = memchr(raw.data, '/', raw.size);
        struct reader segment = reader_split(&raw, slash ? (size_t)(slash - raw.data) : raw.size);
        bool is_dots = segment.size && segment.size <= 2 && !memcmp(segment.data, "..", segment.size);
        if (!segment.size && slash)
            return "the path has an empty segment";
        if (is_dots && segment.size == 2 && !sent->size)
            return "the path climbs above the root";
        if (is_dots && segment.size == 2) {
            drop_last_segment(sent);
            drop_last_segment(normal);
        }
        /* A dot segment at the end leaves a directory's path, with its final slash. */
        segment.size = is_dots ? 0 : segment.size;
        const char *fault = is_dots && slash ? NULL : add_segment(segment, sent, normal);
        if (fault || sent->failed || normal->failed)
            return fault ?: "the path is too long";
    }
    return NULL;
}

void path_spell(struct reader path, struct buffer *out)
{
    while (path.size) {
        uint8_t byte = reader_u8(&path);
        if (byte > ' ' && byte < 0x7f && !strchr("\"'*[]{}\\", byte))
            buffer_append(out, &byte, 1);
        else
            buffer_printf(out, "%%%02X", byte);
    }
}
