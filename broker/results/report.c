#include "broker/results/report.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "broker/audit/format.h"

static void add_seconds(struct buffer *out, const char *key, uint64_t time)
{
    buffer_printf(out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, time / SECOND, time % SECOND / MILLISECOND);
}

static void add_message(struct buffer *out, const char *message)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    text_append_again(&text, message, strlen(message));
    buffer_printf(out, ",\"message\":\"");
    for (size_t i = 0; i < text.size; i++)
        buffer_printf(out, "%s%c", strchr("\\\"", text.data[i]) ? "\\" : "", text.data[i]);
    buffer_printf(out, "\"");
}

static void add_counts(struct buffer *out, const char *key, const uint64_t counts[AUDIT_RULES])
{
    const char *comma = "";
    buffer_printf(out, ",\"%s\":{", key);
    for (enum audit_rule rule = 0; rule < AUDIT_RULES; rule++) {
        if (counts[rule]) {
            buffer_printf(out, "%s\"%s\":%" PRIu64, comma, audit_rule_name(rule), counts[rule]);
            comma = ",";
        }
    }
    buffer_printf(out, "}");
}

static void add_refusals(struct buffer *out, const struct audit_counters *counters)
{
    audit_format_number(out, "refusal_count", counters->refusal_count);
    add_counts(out, "refusals_by_rule", counters->refused);
    buffer_printf(out, ",\"refusals\":[");
    for (size_t i = 0; i < counters->listed; i++) {
        const struct counted_refusal *refusal = &counters->refusals[i];
        buffer_printf(out, "%s{\"rule\":\"%s\"", i ? "," : "", audit_rule_name(refusal->rule));
        audit_format_text(out, "operation", audit_action_name(refusal->action));
        audit_format_text(out, audit_subject_key(refusal->rule), refusal->subject);
        audit_format_text(out, "detail", refusal->detail);
        audit_format_number(out, "count", refusal->count);
        buffer_printf(out, "}");
    }
    buffer_printf(out, "]");
}

void report_format_head(struct buffer *out, const struct report *report, uint64_t output_bytes)
{
    buffer_printf(out, "{\"version\":%d", REPORT_VERSION);
    audit_format_text(out, "reason", report->reason);
    audit_format_number(out, "exit_code", report->exit_code);
    if (report->signal)
        audit_format_number(out, "signal", report->signal);
    if (*report->message)
        add_message(out, report->message);
    report_format_usage(out, report);
    audit_format_number(out, "output_bytes", output_bytes);
    if (report->omitted_output)
        audit_format_number(out, "output_omitted_bytes", report->omitted_output);
}

void report_format_counts(struct buffer *out, const struct audit_counters *counters, uint64_t lost_records)
{
    audit_format_number(out, "net_sent_bytes", counters->sent);
    audit_format_number(out, "net_received_bytes", counters->received);
    audit_format_number(out, "audit_records_lost", lost_records);
    add_counts(out, "limits_reached", counters->reached);
    add_refusals(out, counters);
    buffer_printf(out, "}\n");
}

void report_format_usage(struct buffer *out, const struct report *report)
{
    add_seconds(out, "wall_seconds", report->wall_time);
    add_seconds(out, "cpu_seconds", report->cpu_time);
    audit_format_number(out, "peak_memory_bytes", report->peak_memory);
}

void report_format(struct buffer *out, const struct report *report)
{
    report_format_head(out, report, report->counters->output);
    report_format_counts(out, report->counters, report->lost_records);
}
