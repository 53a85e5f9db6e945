/*
 * The outcome of a job: collects why it ended, and from that produces the exit status, the report, the audit
 * log's last record and the closing message.
 */
#pragma once

#include "broker/results/explanation.h"
#include "broker/setup.h"
#include "protocol/audit_record.h"

/*
 * Call before anything else is prepared. `kill_guests` must not block. `report_copy` is a file that also gets
 * the report, or -1. Appends to `kept` the descriptors that have to stay open.
 */
int outcome_prepare(const struct sandbox_setup *setup, void (*kill_guests)(void), int report_copy,
                    struct buffer *kept, struct error *error);
/* The wall time counts from here. */
void outcome_job_started(void);

/*
 * Ends the job for a ceiling or rule, and records that; only the first call counts. The text goes after "the
 * job was stopped: ", as "it ran for 10s" does, and the option is named after it. It may also be called
 * once the guests are dead, to say why.
 */
void outcome_stop(enum audit_rule reason, const char *format, ...) PRINTF_LIKE(2, 3);
/*
 * The same, for a caller that asks the job to exit instead of killing it. A later outcome_stop() kills it,
 * but keeps this reason.
 */
void outcome_note_stop(enum audit_rule reason, const char *format, ...) PRINTF_LIKE(2, 3);
bool outcome_is_stopped(void);
/* Says that a lasting sandbox ends because it was asked to, which is a success. */
void outcome_note_down(void);
/* Ends the job as a failure of the sandbox. */
void outcome_abort(const char *why);

/* For the report, in nanoseconds and bytes. Call these two before outcome_finish(). */
void outcome_set_usage(uint64_t cpu_time, uint64_t peak_memory);
void outcome_set_omitted_output(uint64_t bytes);
/* The same for the audit log's last record, from which a policy can be learned. */
void outcome_set_peaks(uint64_t tasks, uint64_t disk_bytes);

/* Something that the job has made could not be kept. `text` goes into the last line, and the job fails. */
void outcome_note_loss(const char *text);
/* The same for a lasting sandbox's --changes, whose loss `csbx down` has to learn of. */
void outcome_note_lost_changes(void);

/*
 * Says that the limit behind `rule` comes from linux.resources, so that messages name that key instead of the
 * option.
 */
void outcome_set_source(enum audit_rule rule, enum oci_resource resource, uint64_t value);
const struct limit_source *outcome_limit(enum audit_rule rule);

/* If a refusal kept the program from starting, adds to `error` what would allow it. */
void outcome_explain(const struct counted_refusal *latest, struct error *error);

/*
 * The broker's last step, also after a failure to start. `status` is the exit status as it stands, and
 * `signal` the one that ended the first guest, or 0. `failure` says what went wrong if the sandbox itself
 * failed, and the caller tells the user of that; otherwise it is NULL. Returns the status to exit with.
 */
int outcome_finish(int status, int signal, const char *failure);
