/* What `do` and `up` share: the way from their command line to a job's policy and config. */
#pragma once

#include "runtime/cli/cli.h"
#include "runtime/job/options.h"

struct job_command {
    struct job_options given;
    struct runtime_options options;
    bool wants_help, shows_tools;
};

/* `name` is the subcommand. Either way the caller frees `job`. Returns 0 or -errno. */
int job_command_init(struct job_command *job, const char *name, const struct runtime_options *options,
                     struct error *error);
void job_command_free(struct job_command *job);

/* Consumes options up to an operand, "--", --help or the end. Returns 0 or -errno. */
int job_command_parse(struct job_command *job, char ***words, struct error *error);

/* Prints the options between the two texts. Returns 0 or -errno. */
int job_command_help(const char *head, const char *tail, struct error *error);

/* Reads the policy into `options`. Returns 0, CLI_HELPED once --show-tools has been answered, or -errno. */
int job_command_prepare(struct job_command *job, struct error *error);

/* For a failure to make the sandbox: takes the field of config.json, which nobody wrote, out of `error`. */
void job_command_explain(struct error *error);

/* For an ENOENT, also of a step. The first adds why the job may not see `program`, which was not found. */
void job_command_explain_program(const char *program, bool has_default_root, bool has_tools,
                                 struct error *error);
/* The second names `option`, if it is the working directory that is missing. */
void job_command_explain_directory(const char *option, struct error *error);
