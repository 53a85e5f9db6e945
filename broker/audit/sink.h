/*
 * Every record passes through here: the sentry's from the ring, and the broker's own, which are put after
 * all that the sentry has sent so far. They go to the log if there is one, and are counted for the outcome.
 * `pid` is a guest's own, or 0. A string may hold any bytes, or be NULL. `error` is an errno, or 0.
 */
#pragma once

#include "broker/audit/counters.h"
#include "broker/setup.h"
#include "protocol/audit_ring.h"

/*
 * Call before the mounts are made and the sentry is forked. Fills in the sentry's `channel`, and appends to
 * `kept` the descriptors that have to stay open.
 */
int audit_sink_prepare(const struct sandbox_setup *setup, struct audit_channel *channel, struct buffer *kept,
                       struct error *error);
int audit_sink_start(struct error *error);

/* `addresses` has a space between them. */
void audit_sink_lookup(int pid, const char *name, const char *addresses, int error);
/* `address` has its port, as in "[2001:db8::1]:443". `name` is the one that led there. */
void audit_sink_connect(int pid, enum audit_action protocol, const char *address, const char *name,
                        int error);
/* For each connection that was made, at the latest just before outcome_finish(). */
void audit_sink_disconnect(int pid, enum audit_action protocol, const char *address, const char *name,
                           uint64_t sent, uint64_t received);
/* `subject` is spelt as the rule's option would take it, as in "pypi.org:443". `detail` says why. */
void audit_sink_refusal(int pid, enum audit_rule rule, enum audit_action action, const char *subject,
                        const char *detail);
/* A ceiling was reached and the job goes on. outcome_stop() records the others. */
void audit_sink_limit(int pid, enum audit_rule rule, const char *detail);

/* For the outcome. Takes in what is left in the ring, and gives the counts. */
const struct audit_counters *audit_sink_counters(void);
/* Ends the log: see audit_log_end(). Returns how many records are not in it. */
uint64_t audit_sink_finish(const char *members);
