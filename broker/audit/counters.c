#include "broker/audit/counters.h"

#include <stdio.h>
#include <string.h>

static void remember(struct tally_refusal *out, const struct audit_record *record)
{
    out->rule = record->rule;
    out->action = record->action;
    out->count = record->event == AUDIT_REFUSAL;
    snprintf(out->subject, sizeof(out->subject), "%s", record->subject ?: "");
    snprintf(out->detail, sizeof(out->detail), "%s", record->detail ?: "");
}

static void list(struct tally *tally, const struct tally_refusal *refusal)
{
    for (size_t i = 0; i < tally->listed; i++) {
        struct tally_refusal *known = &tally->refusals[i];
        if (known->rule == refusal->rule && known->action == refusal->action &&
            !strcmp(known->subject, refusal->subject)) {
            known->count++;
            return;
        }
    }
    if (tally->listed < TALLY_MOST_REFUSALS)
        tally->refusals[tally->listed++] = *refusal;
}

void tally_add(struct tally *tally, const struct audit_record *record)
{
    tally->sent += record->sent;
    tally->received += record->received;
    if (record->event == AUDIT_REFUSAL) {
        tally->refusal_count++;
        tally->refused[record->rule]++;
        struct tally_refusal refusal;
        remember(&refusal, record);
        list(tally, &refusal);
        /* A look for a file is mostly a probe, and must not hide a likelier cause of a failure. */
        if (record->action != AUDIT_LOCATE || !tally->latest.rule || tally->latest.action == AUDIT_LOCATE)
            tally->latest = refusal;
    } else if (record->event == AUDIT_LIMIT) {
        tally->reached[record->rule]++;
        /* That one only slows the job down. */
        if (record->rule != AUDIT_NET_RATE)
            remember(&tally->latest, record);
    }
}
