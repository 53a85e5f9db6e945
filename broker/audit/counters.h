/* What the report and the line for a person need of the records, in bounded memory. Zeroed, it is empty. */
#pragma once

#include "protocol/audit_record.h"

#define TALLY_MOST_REFUSALS 100

struct tally_refusal {
    enum audit_rule rule;
    enum audit_action action;
    char subject[512], detail[256]; /* a guest's bytes, cut to fit */
    uint64_t count;
};

struct tally {
    struct tally_refusal refusals[TALLY_MOST_REFUSALS]; /* the first that differ */
    size_t listed;
    uint64_t refused[AUDIT_RULES], reached[AUDIT_RULES];
    uint64_t refusal_count;
    struct tally_refusal latest; /* refusal, or ceiling that made a call fail; its count is 0 for a ceiling */
    uint64_t sent, received, output;
    bool line_is_open; /* some stream's output does not end in a newline */
};

void tally_add(struct tally *tally, const struct audit_record *record);
