#include "broker/audit/counters.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void remember(struct counted_refusal *out, const struct audit_record *record)
{
    out->rule = record->rule;
    out->action = record->action;
    out->count = record->event == AUDIT_REFUSAL;
    snprintf(out->subject, sizeof(out->subject), "%s", record->subject ?: "");
    snprintf(out->detail, sizeof(out->detail), "%s", record->detail ?: "");
}

static void list(struct audit_counters *counters, const struct counted_refusal *refusal)
{
    for (size_t i = 0; i < counters->listed; i++) {
        struct counted_refusal *known = &counters->refusals[i];
        if (known->rule == refusal->rule && known->action == refusal->action &&
            !strcmp(known->subject, refusal->subject)) {
            known->count++;
            return;
        }
    }
    if (counters->listed < AUDIT_COUNTERS_MAX_REFUSALS)
        counters->refusals[counters->listed++] = *refusal;
}

/*
 * For a lookup or a connection that --proxy might have helped: see routing_hint(). A client that tries
 * several addresses cancels the others once one has answered.
 */
static void note_direct_attempt(struct audit_counters *counters, const struct audit_record *record)
{
    if (record->error && (record->error != ECANCELED || !counters->has_connected))
        remember(&counters->latest, record);
    if (record->error || record->event != AUDIT_CONNECT)
        return;
    counters->has_connected = true;
    if (counters->latest.rule == AUDIT_PROXY)
        counters->latest.rule = AUDIT_NO_RULE;
}

void audit_counters_add(struct audit_counters *counters, const struct audit_record *record)
{
    counters->sent += record->sent;
    counters->received += record->received;
    if (record->event == AUDIT_REFUSAL) {
        counters->refusal_count++;
        counters->refused[record->rule]++;
        struct counted_refusal refusal;
        remember(&refusal, record);
        list(counters, &refusal);
        /*
         * A path lookup is usually a probe, so its refusal must not displace a likelier cause of a failure.
         */
        if (record->action != AUDIT_LOCATE || !counters->latest.rule ||
            counters->latest.action == AUDIT_LOCATE)
            counters->latest = refusal;
    } else if (record->event == AUDIT_LIMIT) {
        counters->reached[record->rule]++;
        /* The rate limit only slows the job down, so it explains no failure. */
        if (record->rule != AUDIT_NET_RATE)
            remember(&counters->latest, record);
    } else if (record->rule == AUDIT_PROXY) {
        note_direct_attempt(counters, record);
    }
}
