/*
 * The audit sink, through which every audit record passes. The sentry's records arrive through the shared
 * ring (protocol/audit_ring.h). The broker's own come from the functions below, and are ordered after all
 * that the sentry has sent so far. Each record is counted (counters.h), and written to the log (log.h) if
 * there is one.
 *
 * In every function, a string may hold any bytes, or be NULL. `error` is an errno, or 0.
 */
#pragma once

#include "broker/audit/counters.h"
#include "broker/setup.h"
#include "protocol/audit_actor.h"
#include "protocol/audit_ring.h"

/*
 * Call before the mounts are made and the sentry is started. Fills in the sentry's `channel`, and appends to
 * `kept` the descriptors that have to stay open.
 */
int audit_sink_prepare(const struct sandbox_setup *setup, struct audit_channel *channel, struct buffer *kept,
                       struct error *error);
int audit_sink_start(struct error *error);

/* Records the end of a connection. Call it for each one that was made, before outcome_finish(). */
void audit_sink_disconnect(struct audit_actor actor, enum audit_action protocol, const char *address,
                           const char *name, uint64_t sent, uint64_t received);
/* `subject` is spelt as the rule's option would take it, as in "pypi.org:443". `detail` says why. */
void audit_sink_refusal(struct audit_actor actor, enum audit_rule rule, enum audit_action action,
                        const char *subject, const char *detail);
/*
 * Records a limit that `step`, or with 0 the sandbox, has reached without ending the job. outcome_stop()
 * records those that end it.
 */
void audit_sink_limit(uint32_t step, enum audit_rule rule, const char *detail);

/* Records any other event. The caller has checked one that csbx-proxy has reported. */
void audit_sink_add(struct audit_actor actor, struct audit_record record);

/* Drains the ring, and returns the up-to-date counters. */
const struct audit_counters *audit_sink_counters(void);
/* Ends the log: see audit_log_end(). Returns how many records are not in it. */
uint64_t audit_sink_finish(const char *members);
