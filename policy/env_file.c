#include "policy/env_file.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"
#define LINE_ENDS "\r\n"

size_t env_name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_.-", text[length])))
        length++;
    return length;
}

const char *env_find_on_host(const char *name, size_t length)
{
    for (char **variable = environ; variable && *variable; variable++)
        if (!strncmp(*variable, name, length) && (*variable)[length] == '=')
            return *variable;
    return NULL;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

/* Whether nothing but blanks and a comment is left of the line. */
static bool line_is_over(const char *text)
{
    return strchr("#" LINE_ENDS, *skip_blanks(text));
}

/* A "#" starts a comment only after a blank. Returns the end of the value. */
static const char *append_bare_value(const char *text, struct buffer *out)
{
    const char *start = skip_blanks(text), *end = text;
    while (!strchr(LINE_ENDS, *end) && !(strchr(BLANKS, *end) && line_is_over(end)))
        end += strspn(end, BLANKS) ?: 1;
    if (end > start)
        buffer_append(out, start, (size_t)(end - start));
    return end;
}

/* Returns what follows the closing quote, or NULL. Only double quotes have escapes. */
static const char *append_quoted_value(const char *text, struct buffer *out)
{
    static const char escapes[] = "nrt\"\\$", meanings[] = "\n\r\t\"\\$";
    const char quote = *text++;
    for (; *text && *text != quote; text++) {
        const char *escape = quote == '"' && text[0] == '\\' && text[1] ? strchr(escapes, text[1]) : NULL;
        text += escape || !strncmp(text, "\r\n", 2);
        buffer_append(out, escape ? &meanings[escape - escapes] : text, 1);
    }
    return *text ? text + 1 : NULL;
}

/* Moves `*text` past one variable. Returns what is wrong with it, or NULL. */
static const char *parse_variable(const char **text, struct buffer *out)
{
    const char *name = skip_blanks(*text);
    if (!strncmp(name, "export", strlen("export")) && isblank((unsigned char)name[strlen("export")]))
        name = skip_blanks(name + strlen("export"));
    size_t length = env_name_length(name);
    const char *after = skip_blanks(name + length);
    if (length && line_is_over(after)) {
        const char *variable = env_find_on_host(name, length);
        if (variable)
            buffer_append(out, variable, strlen(variable) + 1);
        return NULL;
    }
    if (!length || *after++ != '=')
        return "expected NAME=VALUE, with a NAME of letters, digits and _.-";

    buffer_printf(out, "%.*s=", (int)length, name);
    const char *value = skip_blanks(after);
    *text = *value == '"' || *value == '\'' ? append_quoted_value(value, out) : append_bare_value(after, out);
    buffer_extend(out, 1);
    if (!*text)
        return "a quote is not closed";
    return line_is_over(*text) ? NULL : "there is more after the closing quote";
}

static size_t line_number(const char *text, const char *position)
{
    size_t number = 1;
    for (; text < position; text++)
        number += *text == '\n' || (*text == '\r' && text[1] != '\n');
    return number;
}

int env_file_parse(const char *text, size_t size, struct buffer *variables, struct error *error)
{
    if (strlen(text) != size)
        return error_set(error, EINVAL, "the file has NUL bytes; if it is in UTF-16, save it as UTF-8");
    if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        text += strlen(BYTE_ORDER_MARK);
    for (const char *rest = text; *(rest += strspn(rest, LINE_ENDS)); rest += strcspn(rest, LINE_ENDS)) {
        const char *line = rest, *fault = line_is_over(line) ? NULL : parse_variable(&rest, variables);
        if (fault)
            return error_set(error, EINVAL, "line %zu: %s", line_number(text, line), fault);
    }
    return variables->failed ? error_set(error, E2BIG, "the variables are too large") : 0;
}
