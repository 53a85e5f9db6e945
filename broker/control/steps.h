/*
 * The broker's record of each step (protocol/step.h): its timeout, why it was stopped, and the counts of its
 * audit records. A step belongs to the control connection that started it. Its record lasts until it has
 * ended and that connection has closed. The sentry's reports on steps are believed, since it could cause
 * whatever it reports; the sandbox's own ceilings do not depend on them.
 */
#pragma once

#include "protocol/audit_record.h"
#include "protocol/guest_process.h"
#include "protocol/sentry_messages.h"

struct step_record;

/*
 * Starts the step in the file `flat`, with copies of the streams. The replies that protocol/control.h
 * describes go to `connection`, unless this fails. Returns 0 or -errno.
 */
int steps_start(int connection, int flat, const struct guest_streams *streams, struct step_record **out,
                struct error *error);
void steps_signal(const struct step_record *step, int signal, bool all);
/* The connection has closed. Kills a step that still runs, unless it outlives its caller. */
void steps_release(struct step_record *step);

/* Has the sentry kill the step that uses the most memory. */
void steps_end_greedy(void);

/* Takes any message from the sentry, and ignores one that makes no sense for its step. */
void steps_handle(const struct sentry_message *message);
/* Counts an audit record for its step, if that still runs. */
void steps_count(const struct audit_record *record);
/* Counts traffic as it passes, since a connection is often recorded as closed only after its step has ended.
 */
void steps_count_traffic(uint32_t id, size_t sent, size_t received);
/* Call when the sandbox has ended. */
void steps_end_all(void);
