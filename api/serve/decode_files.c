#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "api/serve/decode.h"

static bool take_number(const char **text, uint64_t *out)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    *out = strtoull(*text, &end, 10);
    *text = end;
    return true;
}

bool decode_range(const char *header, uint64_t *start, uint64_t *end)
{
    static const char unit[] = "bytes=";
    uint64_t first = 0, last = UINT64_MAX, size = *end;
    if (!header || strncmp(header, unit, strlen(unit)) != 0)
        return false;
    header += strlen(unit);
    bool has_first = take_number(&header, &first);
    if (*header++ != '-')
        return false;
    bool has_last = take_number(&header, &last);
    if (*header || (!has_first && !has_last) || last < first)
        return false;
    *start = has_first ? first : size - MIN(last, size);
    *end = has_first && last < size ? last + 1 : size;
    return true;
}

/* Browsers, Node and httpx write these three in a form's file name as %XX, and httpx doubles a backslash. */
void decode_form_file_name(const char *name, char out[PATH_MAX + 1])
{
    static const char *const escapes[][2] = {{"%22", "\""}, {"%0A", "\n"}, {"%0D", "\r"}, {"\\\\", "\\"}};
    size_t length = 0;
    while (*name && length < PATH_MAX) {
        size_t i = 0;
        while (i < ARRAY_SIZE(escapes) && strncmp(name, escapes[i][0], strlen(escapes[i][0])) != 0)
            i++;
        out[length++] = i < ARRAY_SIZE(escapes) ? *escapes[i][1] : *name;
        name += i < ARRAY_SIZE(escapes) ? strlen(escapes[i][0]) : 1;
    }
    out[length] = '\0';
}
