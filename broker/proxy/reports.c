#include "broker/proxy/reports.h"

#include <errno.h>
#include <string.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "broker/audit/sink.h"
#include "protocol/proxy_messages.h"

#define MAX_WARNINGS 64

static struct proxy_report report;

/* Points `strings` into `report`. Returns 0 or -errno. */
static int receive(int channel, const char *strings[PROXY_REPORT_STRINGS])
{
    ssize_t size = fd_receive(channel, &report, sizeof(report), NULL);
    /* A peer that ends with orders unread gives one ECONNRESET, ahead of what it had sent. */
    if (size == -ECONNRESET)
        size = fd_receive(channel, &report, sizeof(report), NULL);
    if (size <= 0)
        return size == -EMSGSIZE ? -EBADMSG : (int)size ?: -EPIPE;
    const char *at = report.strings, *end = (const char *)&report + size;
    for (size_t i = 0; i < PROXY_REPORT_STRINGS; i++) {
        const char *nul = at < end ? memchr(at, '\0', (size_t)(end - at)) : NULL;
        if (!nul || (report.kind != PROXY_READY && nul - at > (ptrdiff_t)AUDIT_MAX_SUBJECT_BYTES))
            return -EBADMSG;
        strings[i] = at;
        at = nul + 1;
    }
    return 0;
}

char *proxy_reports_take_authority(int channel, const char *program, struct error *error)
{
    const char *strings[PROXY_REPORT_STRINGS];
    int err = receive(channel, strings);
    char *authority = !err && report.kind == PROXY_READY ? memory_string(strings[0]) : NULL;
    if (err)
        error_set(error, ECHILD, "%s ended at its start; run it by hand to see whether it lacks a library",
                  program);
    else if (!authority)
        error_set(error, ECHILD, "%s", report.kind == PROXY_READY ? "out of memory" : TEXT_SHOW(strings[0]));
    return authority;
}

/* Clients try again, and the user needs a cause only once. */
static void warn_once(const char *text)
{
    static uint64_t seen[MAX_WARNINGS];
    static size_t count;
    uint64_t hash = hash_bytes(0, text, strlen(text));
    for (size_t i = 0; i < count; i++)
        if (seen[i] == hash)
            return;
    if (count == MAX_WARNINGS)
        return;
    seen[count++] = hash;
    log_warning("%s%s", TEXT_SHOW(text),
                count == MAX_WARNINGS ? "; the proxy's further warnings are left out" : "");
}

int proxy_reports_take(int channel)
{
    const char *strings[PROXY_REPORT_STRINGS];
    int err = receive(channel, strings);
    if (err)
        return err;
    struct audit_record record = {.subject = strings[0], .detail = strings[1]};
    switch (report.kind) {
    case PROXY_WARNING:
        warn_once(strings[0]);
        return 0;
    case PROXY_REQUEST:
        record.event = AUDIT_REQUEST;
        record.request =
            (struct audit_request){strings[2], strings[3], report.status, report.sent, report.received};
        break;
    case PROXY_REFUSAL:
        record.event = AUDIT_REFUSAL;
        record.action = AUDIT_HTTP;
        record.rule = report.by_http_rule ? AUDIT_ALLOW_HTTP : AUDIT_SECRET_RULE;
        break;
    case PROXY_USE:
    case PROXY_ROTATION:
        record.event = AUDIT_SECRET;
        record.action = report.kind == PROXY_USE ? AUDIT_USE : AUDIT_ROTATE;
        break;
    default:
        return -EBADMSG;
    }
    audit_sink_add(report.actor, record);
    return 0;
}
