/*
 * Composes the closing message that says why a job was stopped or may have failed, and which option would
 * allow it.
 */
#pragma once

#include "broker/audit/counters.h"

/* The limit behind a rule. */
struct limit_source {
    uint64_t value;       /* 0 if there is none */
    const char *resource; /* its key in linux.resources, or NULL if the option has set it */
};

/* Appends "; a larger --OPTION allows more". */
void explain_larger_limit(struct buffer *line, enum audit_rule rule, const struct limit_source *limit);
/* Appends "; " and the option behind a refusal, with the way to allow it unless it guards a secret. */
void explain_way_out(struct buffer *line, const struct counted_refusal *refusal,
                     const struct limit_source *limit);
/* Appends the whole line for `what`, "the job" or "the step", which failed after `latest`. */
void explain_failure(struct buffer *line, const char *what, const struct counted_refusal *latest,
                     const struct limit_source *limit);
