#include "base/error.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Writes the formatted text, then ": tail" if there is one. A message that is too long is cut. */
static void compose(struct error *error, const char *tail, const char *format, va_list arguments)
{
    vsnprintf(error->text, sizeof(error->text), format, arguments);
    size_t used = strlen(error->text);
    size_t room = sizeof(error->text) - used;
    if (tail && room > 3)
        snprintf(error->text + used, room, ": %.*s", (int)room - 3, tail);
}

int error_set(struct error *error, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(error, NULL, format, arguments);
    va_end(arguments);
    error->code = code > 0 ? code : EINVAL;
    error->status = 0;
    return -error->code;
}

int error_system(struct error *error, int code, const char *format, ...)
{
    /* Engines match the lower-case wording that Go runtimes print. */
    char cause[128];
    snprintf(cause, sizeof(cause), "%s", strerror(code));
    cause[0] = (char)tolower((unsigned char)cause[0]);

    va_list arguments;
    va_start(arguments, format);
    compose(error, cause, format, arguments);
    va_end(arguments);
    error->code = code > 0 ? code : EINVAL;
    error->status = 0;
    return -error->code;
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
