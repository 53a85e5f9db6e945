/* Helpers for filtering and escaping the text of /proc files. */
#include <string.h>

#include "sentry/fs/proc/files.h"

bool proc_next_line(struct buffer *text, char **line)
{
    size_t start = *line ? (size_t)(*line - text->data) + strlen(*line) + 1 : 0;
    if (start >= text->size)
        return false;
    *line = text->data + start;
    *strchrnul(*line, '\n') = '\0';
    return true;
}

bool proc_line_is_among(const char *line, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (!strncmp(line, *prefixes, strlen(*prefixes)))
            return true;
    return false;
}

void proc_append_escaped(struct buffer *out, const char *text, const char *special)
{
    while (*text) {
        size_t plain = strcspn(text, special);
        buffer_append(out, text, plain);
        text += plain;
        if (*text)
            buffer_printf(out, "\\%03o", (unsigned char)*text++);
    }
}
