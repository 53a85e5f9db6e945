/*
 * Learns from audit logs the narrowest sensible policy under which their jobs work. docs/audit.md has the
 * rules. The logs are hostile: whatever goes into the policy is first checked as the value of its rule.
 */
#pragma once

#include "protocol/audit_record.h"
#include "runtime/summary/summary.h"

/* Each is a set of texts. Where a comment does not say otherwise, `count` is how many logs have the entry. */
enum learned_set {
    LEARNED_ENDPOINTS, /* HOST:PORT of connections */
    LEARNED_JUDGED,    /* those of them whose requests are logged */
    LEARNED_REQUESTS,  /* "METHOD HOST:PORT/PATH" */
    LEARNED_ADDRESSES, /* the closed addresses that names led to, with their ports */
    LEARNED_RESOLVED,  /* names that were looked up */
    LEARNED_REACHED,   /* names that were connected to */
    LEARNED_SECRETS,
    LEARNED_PROGRAMS,
    LEARNED_MADE_PROGRAMS, /* those that a job had made or changed */
    LEARNED_MOUNTS,
    /* The rules that refused something, and must go on doing so */
    LEARNED_DENIED_PATHS,
    LEARNED_HIDDEN_PATHS,
    LEARNED_DENIED_CALLS,
    LEARNED_REFUSALS, /* a line for the user */
    /* Of the log that is being read: the paths whose files changed, and the new names of renames */
    LEARNED_WRITTEN,
    LEARNED_MOVED,
    LEARNED_SETS,
};

struct learning {
    struct summary_section sets[LEARNED_SETS];
    uint64_t logs;
    /* By ceiling: the most that a job used, how many logs say that, and whether a job ran into it. */
    struct learned_use {
        uint64_t peak, logs;
        bool reached;
    } uses[AUDIT_RULES];
    /* Of the log that is being read */
    uint64_t traffic;
    struct buffer request_rules; /* of struct egress_rule, without their texts */
};

void learning_init(struct learning *learning);
void learning_free(struct learning *learning);

/* Has `summary` pass on the records of one more log, in place of summarising them. */
void learning_begin_log(struct learning *learning, struct summary *summary);

/* The entry with that text, or NULL. */
struct summary_entry *learning_find(const struct learning *learning, enum learned_set set, const char *text);

/*
 * Writes the policy, and appends to `notes` a line for each thing that it leaves out. Returns 0, or -errno if
 * the logs have more distinct names than there is room for.
 */
int learning_write_policy(const struct learning *learning, struct json_writer *writer, struct buffer *notes,
                          struct error *error);

/* learned_requests.c: adds to `rules` those of --allow-http for the hosts whose requests are known. */
void learning_cover_requests(const struct learning *learning, struct summary_section *rules);
/* Whether every log that reached HOST:PORT has its requests, so that rules on requests can stand for it. */
bool learning_knows_requests(const struct learning *learning, const char *endpoint);
