/* Every open produces a record, so the common lines are formatted without printf. */
#include "broker/audit/format.h"

#include <string.h>

#include "base/text.h"
#include "base/timestamp.h"

static void add(struct buffer *out, const char *literal)
{
    buffer_append(out, literal, strlen(literal));
}

static void add_digits(struct buffer *out, uint64_t number, size_t minimum)
{
    char digits[20];
    size_t start = sizeof(digits);
    for (; number || sizeof(digits) - start < minimum; number /= 10)
        digits[--start] = (char)('0' + number % 10);
    buffer_append(out, digits + start, sizeof(digits) - start);
}

static void add_key(struct buffer *out, const char *key)
{
    add(out, ",\"");
    add(out, key);
    add(out, "\":");
}

void audit_format_number(struct buffer *out, const char *key, uint64_t number)
{
    add_key(out, key);
    add_digits(out, number, 1);
}

void audit_format_text(struct buffer *out, const char *key, const char *bytes)
{
    add_key(out, key);
    text_append_json(out, bytes, bytes ? strlen(bytes) : 0);
}

/* Formats a timestamp up to, but not including, its decimal point. */
static const char *format_second(int64_t second)
{
    static int64_t known = -1;
    static struct timestamp stamp;
    if (second != known) {
        stamp = timestamp_format(second * SECOND, false);
        *strchr(stamp.text, 'Z') = '.';
        known = second;
    }
    return stamp.text;
}

void audit_format_head(struct buffer *out, uint64_t sequence, int64_t time, const char *event, int pid)
{
    add(out, "{\"version\":");
    add_digits(out, AUDIT_VERSION, 1);
    audit_format_number(out, "seq", sequence);
    add(out, ",\"time\":\"");
    add(out, format_second(time / SECOND));
    add_digits(out, time % SECOND / MICROSECOND, 6);
    add(out, "Z\"");
    audit_format_text(out, "event", event);
    audit_format_number(out, "pid", MAX(pid, 0));
}

void audit_format_list(struct buffer *out, const char *key, const char *bytes, size_t size, char separator)
{
    add_key(out, key);
    add(out, "[");
    for (struct reader rest = READER_INIT(bytes, size); rest.size;) {
        const uint8_t *end = memchr(rest.data, separator, rest.size);
        size_t length = end ? (size_t)(end - rest.data) : rest.size;
        text_append_json(out, reader_take(&rest, length), length);
        reader_u8(&rest);
        if (rest.size)
            add(out, ",");
    }
    add(out, "]");
}

static void add_result(struct buffer *out, int error)
{
    audit_format_text(out, "result", error ? strerrorname_np(error) ?: "unknown" : "ok");
}

static void add_if_given(struct buffer *out, const char *key, const char *bytes)
{
    if (bytes && *bytes)
        audit_format_text(out, key, bytes);
}

static void add_connection(struct buffer *out, const struct audit_record *record)
{
    audit_format_text(out, "protocol", audit_action_name(record->action));
    audit_format_text(out, "address", record->subject);
    add_if_given(out, "name", record->detail);
}

static void add_request(struct buffer *out, const struct audit_record *record)
{
    audit_format_text(out, "method", record->request.method);
    audit_format_text(out, "host", record->subject);
    audit_format_text(out, "path", record->request.path);
    audit_format_number(out, "status", record->request.status);
    audit_format_number(out, "sent", record->request.sent);
    audit_format_number(out, "received", record->request.received);
    add_if_given(out, "detail", record->detail);
}

void audit_format(struct buffer *out, uint64_t sequence, const struct audit_record *record)
{
    const char *action = audit_action_name(record->action);
    audit_format_head(out, sequence, record->time, audit_event_name(record->event), record->pid);
    if (record->step)
        audit_format_number(out, "step", record->step);
    switch (record->event) {
    case AUDIT_EXEC:
        audit_format_text(out, "path", record->subject);
        audit_format_list(out, "args", record->detail, record->detail_size, '\0');
        add_result(out, record->error);
        break;
    case AUDIT_OPEN:
        audit_format_text(out, "path", record->subject);
        audit_format_text(out, "access", action);
        add_result(out, record->error);
        break;
    case AUDIT_CHANGE:
        audit_format_text(out, "operation", action);
        audit_format_text(out, "path", record->subject);
        add_if_given(out, "target", record->detail);
        add_result(out, record->error);
        break;
    case AUDIT_REFUSAL:
    case AUDIT_UPDATE:
        audit_format_text(out, "rule", audit_rule_name(record->rule));
        audit_format_text(out, "operation", action);
        audit_format_text(out, audit_subject_key(record->rule), record->subject);
        add_if_given(out, "detail", record->detail);
        break;
    case AUDIT_LIMIT:
        audit_format_text(out, "rule", audit_rule_name(record->rule));
        add_if_given(out, "detail", record->detail);
        break;
    case AUDIT_LOOKUP:
        audit_format_text(out, "name", record->subject);
        audit_format_list(out, "addresses", record->detail, record->detail ? strlen(record->detail) : 0, ' ');
        add_result(out, record->error);
        break;
    case AUDIT_CONNECT:
        add_connection(out, record);
        add_result(out, record->error);
        break;
    case AUDIT_REQUEST:
        add_request(out, record);
        break;
    case AUDIT_SECRET:
    case AUDIT_SNAPSHOT:
        audit_format_text(out, "operation", action);
        audit_format_text(out, "name", record->subject);
        add_if_given(out, "host", record->detail);
        break;
    default:
        add_connection(out, record);
        audit_format_number(out, "sent", record->sent);
        audit_format_number(out, "received", record->received);
    }
    add(out, record->truncated ? ",\"truncated\":true}\n" : "}\n");
}
