/* Formats the JSON object of --report. docs/audit.md describes it. */
#pragma once

#include "broker/audit/counters.h"

#define REPORT_VERSION 1
#define REPORT_MAX_BYTES MIB

struct report {
    const char *reason;
    const char *message; /* the closing message, already escaped; or empty */
    int exit_code, signal;
    uint64_t wall_time, cpu_time, peak_memory;
    uint64_t lost_records;
    const struct audit_counters *counters;
    uint64_t omitted_output;
};

void report_format(struct buffer *out, const struct report *report);

/*
 * The same in two halves, for a step: its client knows what became of the output, and the broker has the
 * counts. The first reads neither `counters` nor `lost_records`.
 */
void report_format_head(struct buffer *out, const struct report *report, uint64_t output_bytes);
void report_format_counts(struct buffer *out, const struct audit_counters *counters, uint64_t lost_records);
/* Appends only the members for time and memory, each after a comma. */
void report_format_usage(struct buffer *out, const struct report *report);
