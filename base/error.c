#include "base/error.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Writes the formatted text, then ": tail" if there is one. A message that is too long is cut. */
static void compose(struct error *error, const char *tail, const char *format, va_list arguments)
{
    error->field = error->interpreter = (struct error_span){0};
    vsnprintf(error->text, sizeof(error->text), format, arguments);
    size_t used = strlen(error->text);
    size_t room = sizeof(error->text) - used;
    if (tail && room > 3)
        snprintf(error->text + used, room, ": %.*s", (int)room - 3, tail);
}

static int set_code(struct error *error, int code)
{
    error->code = code > 0 ? code : EINVAL;
    error->status = 0;
    return -error->code;
}

#define DESCRIPTION_BYTES 128

/* Engines match the lower-case wording that Go runtimes print. */
static const char *describe(int code, char out[DESCRIPTION_BYTES])
{
    snprintf(out, DESCRIPTION_BYTES, "%s", strerror(code));
    out[0] = (char)tolower((unsigned char)out[0]);
    return out;
}

int error_set(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    return set_code(error, code);
}

int error_system(struct error *error, int code, const char *format, ...)
{
    char cause[DESCRIPTION_BYTES];
    va_list arguments;
    va_start(arguments, format);
    compose(error, describe(code, cause), format, arguments);
    va_end(arguments);
    return set_code(error, code);
}

int error_prefix(struct error *error, const char *format, ...)
{
    char cause[sizeof(error->text)];
    memcpy(cause, error->text, sizeof(cause));

    va_list arguments;
    va_start(arguments, format);
    compose(error, cause, format, arguments);
    va_end(arguments);
    return -error->code;
}

int error_field_prefix(struct error *error, const char *field)
{
    error_prefix(error, "config.json: %s", field);
    error->field.size = (uint16_t)(strlen("config.json: ") + strlen(field) + strlen(": "));
    error_validate(error);
    return -error->code;
}

int error_field_set(struct error *error, int code, const char *field, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    set_code(error, code);
    return error_field_prefix(error, field);
}

int error_field_system(struct error *error, int code, const char *field, const char *format, ...)
{
    char cause[DESCRIPTION_BYTES];
    if (!format)
        return error_field_set(error, code, field, "%s", describe(code, cause));
    va_list arguments;
    va_start(arguments, format);
    compose(error, describe(code, cause), format, arguments);
    va_end(arguments);
    set_code(error, code);
    return error_field_prefix(error, field);
}

const char *error_format_field(char out[ERROR_FIELD_BYTES], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out, ERROR_FIELD_BYTES, format, arguments);
    va_end(arguments);
    return out;
}

bool error_drop_field(struct error *error)
{
    if (!error->field.size)
        return false;
    const char *rest = error->text + error->field.start + error->field.size;
    memmove(error->text, rest, strlen(rest) + 1);
    error->field = error->interpreter = (struct error_span){0};
    return true;
}

static struct error_span span_within(struct error_span span, size_t length)
{
    return (size_t)span.start + span.size <= length ? span : (struct error_span){0};
}

void error_validate(struct error *error)
{
    error->text[sizeof(error->text) - 1] = '\0';
    size_t length = strlen(error->text);
    error->field = span_within(error->field, length);
    error->interpreter = span_within(error->interpreter, length);
}
