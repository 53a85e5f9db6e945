#include "base/log.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/timestamp.h"

#define MESSAGE_BYTES 2000

struct log_settings log_settings = {.fd = STDERR_FILENO, .line_end = "\n", .timeout = TIME_NEVER};

void log_configure(int fd, bool debug)
{
    log_settings.fd = fd;
    log_settings.debug = debug;
    log_settings.has_own_file = fd != STDERR_FILENO;
}

void log_set_format(enum log_format format)
{
    log_settings.format = format;
}

int log_redirect(int fd)
{
    int previous = log_settings.fd;
    log_settings.fd = fd;
    return previous;
}

int log_fd(void)
{
    return log_settings.fd;
}

void log_set_line_end(const char *end)
{
    snprintf(log_settings.line_end, sizeof(log_settings.line_end), "%s", end);
}

void log_set_timeout(int64_t timeout)
{
    log_settings.timeout = timeout;
}

static void emit(const char *text, size_t size)
{
    struct timespec limit = time_to_timespec(log_settings.timeout);
    if (log_settings.timeout == TIME_NEVER ||
        ppoll(&(struct pollfd){log_settings.fd, POLLOUT, 0}, 1, &limit, NULL))
        fd_write_all(log_settings.fd, text, size);
}

void log_end_foreign_line(void)
{
    if (log_settings.fd >= 0 && !log_settings.has_own_file && log_settings.format == LOG_TEXT)
        emit(log_settings.line_end, strlen(log_settings.line_end));
}

static void write_text(const char *level, const char *message)
{
    char line[MESSAGE_BYTES + 32];
    bool plain = !strcmp(level, "error");
    int length = snprintf(line, sizeof(line), "csbx: %s%s%s%s", plain ? "" : level, plain ? "" : ": ",
                          message, log_settings.line_end);
    emit(line, (size_t)length);
}

/* By hand, since the sentry logs too and has no JSON library. */
static void write_json(const char *level, const char *message)
{
    char line[2 * MESSAGE_BYTES + 96];
    size_t length = (size_t)snprintf(line, sizeof(line), "{\"level\":\"%s\",\"msg\":\"", level);
    for (; *message; message++) {
        if (*message == '"' || *message == '\\')
            line[length++] = '\\';
        line[length++] = *message;
    }
    struct timestamp now = timestamp_format(clock_read(CLOCK_REALTIME), false);
    length += (size_t)snprintf(line + length, sizeof(line) - length, "\",\"time\":\"%s\"}\n", now.text);
    emit(line, length);
}

static void write_line(const char *level, const char *format, va_list arguments)
{
    if (log_settings.fd < 0)
        return;
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof(message), format, arguments);

    /* Paths in a message come from bundles and guests, and must not drive the operator's terminal. */
    for (char *next = message; *next; next++)
        if ((unsigned char)*next < ' ' || *next == 0x7f)
            *next = '?';
    (log_settings.format == LOG_JSON ? write_json : write_text)(level, message);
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
    WRITE_LINE("error", format);
}

void log_warning(const char *format, ...)
{
    WRITE_LINE("warning", format);
}

void log_debug(const char *format, ...)
{
    if (log_settings.debug)
        WRITE_LINE("debug", format);
}
