/* What the proxy tells the broker: audit records, and lines for the user. None may hold a secret's value. */
#pragma once

#include "protocol/proxy_messages.h"

struct report {
    enum proxy_report_kind kind;
    struct audit_actor actor;
    const char *strings[PROXY_REPORT_STRINGS]; /* NULL stands for an empty one */
    unsigned status;
    bool by_http_rule;
    uint64_t sent, received;
};

/* Waits until the broker has room for it, so that no record is lost. */
void report_send(const struct report *report);
void report_warning(const char *format, ...) PRINTF_LIKE(1, 2);
