#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"

static int destination = STDERR_FILENO;
static bool debugging;

void log_configure(int fd, bool debug)
{
    destination = fd;
    debugging = debug;
}

int log_fd(void)
{
    return destination;
}

static void write_line(const char *level, const char *format, va_list arguments)
{
    char line[2048];
    int start = snprintf(line, sizeof(line), "csbx: %s", level);
    vsnprintf(line + start, sizeof(line) - (size_t)start, format, arguments);

    /* Paths in a message come from bundles and guests, and must not drive the operator's terminal. */
    size_t length = strlen(line);
    for (size_t i = 0; i < length; i++)
        if ((unsigned char)line[i] < ' ' || line[i] == 0x7f)
            line[i] = '?';
    line[length++] = '\n';
    fd_write_all(destination, line, length);
}

#define WRITE_LINE(level, format) \
    do { \
        va_list arguments; \
        va_start(arguments, format); \
        write_line(level, format, arguments); \
        va_end(arguments); \
    } while (0)

void log_error(const char *format, ...)
{
    WRITE_LINE("", format);
}

void log_warning(const char *format, ...)
{
    WRITE_LINE("warning: ", format);
}

void log_debug(const char *format, ...)
{
    if (debugging)
        WRITE_LINE("debug: ", format);
}
