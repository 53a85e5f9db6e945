/*
 * The audit counters: a summary of the audit records in bounded memory, from which the report and the closing
 * message are made. The audit sink (sink.h) owns and updates it. Zeroed, it is empty.
 */
#pragma once

#include "protocol/audit_record.h"

#define AUDIT_COUNTERS_MAX_REFUSALS 100

struct counted_refusal {
    enum audit_rule rule;
    enum audit_action action;
    char subject[512], detail[256]; /* a guest's bytes, cut to fit */
    uint64_t count;
};

struct audit_counters {
    struct counted_refusal refusals[AUDIT_COUNTERS_MAX_REFUSALS]; /* the first distinct ones */
    size_t listed;
    uint64_t refused[AUDIT_RULES], reached[AUDIT_RULES];
    uint64_t refusal_count;
    struct counted_refusal latest; /* the last refusal, or limit that failed a call (then with count 0) */
    uint64_t sent, received, output;
    bool has_connected; /* known only while --proxy is to be suggested */
    bool line_is_open;  /* some stream's output does not end in a newline */
};

void audit_counters_add(struct audit_counters *counters, const struct audit_record *record);
