/*
 * The options that `do` and `up` share: the rules of policy/policy_rules.h, and --policy. They are first
 * split from the other words, and only then applied, since all policy files come before all other options.
 * Functions return 0 or -errno.
 */
#pragma once

#include "base/buffer.h"
#include "policy/policy.h"

struct job_options {
    const char *command; /* "do", "up" or another that takes them, for messages */
    struct buffer given; /* points into the words */
};

#define JOB_OPTIONS_INIT(name) ((struct job_options){.command = (name), .given = BUFFER_INIT(MIB)})

void job_options_free(struct job_options *options);

/*
 * Consumes --NAME VALUE, --NAME=VALUE or a switch from `*words`, which end with NULL. Unlike getopt it takes
 * no abbreviation, which a new rule could break.
 */
int job_options_take(struct job_options *options, char ***words, struct error *error);
/* Adds an option that was given in another way, as --policy is before the command. */
int job_options_add(struct job_options *options, const char *name, const char *value, struct error *error);
bool job_options_has(const struct job_options *options, const char *name);

/* Fills in a zeroed policy from a job's defaults, the files and the other options. The caller frees it. */
int job_options_apply(const struct job_options *options, struct policy *policy, struct error *error);

/* Appends their part of a command's help. */
void job_options_describe(struct buffer *help);
