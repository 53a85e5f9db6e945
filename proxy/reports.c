#include "proxy/reports.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/fd.h"

#define MAX_RECORD_STRING_BYTES (8 * KIB)

void report_send(const struct report *report)
{
    static struct proxy_report message;
    message.kind = report->kind;
    message.actor = report->actor;
    message.status = (uint16_t)report->status;
    message.by_http_rule = report->by_http_rule;
    message.sent = report->sent;
    message.received = report->received;
    char *end = message.strings;
    size_t maximum = report->kind == PROXY_READY ? sizeof(message.strings) - PROXY_REPORT_STRINGS
                                                 : MAX_RECORD_STRING_BYTES;
    for (size_t i = 0; i < PROXY_REPORT_STRINGS; i++) {
        const char *text = report->strings[i] ?: "";
        end = mempcpy(end, text, strnlen(text, maximum));
        *end++ = '\0';
    }
    fd_send(PROXY_CHANNEL, &message, (size_t)(end - (char *)&message), -1);
}

void report_warning(const char *format, ...)
{
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    report_send(&(struct report){PROXY_WARNING, .strings = {text}});
}
