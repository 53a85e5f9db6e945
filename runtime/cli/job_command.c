#include "runtime/cli/job_command.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/job/host_path.h"
#include "runtime/job/job.h"

int job_command_init(struct job_command *job, const char *name, const struct runtime_options *options,
                     struct error *error)
{
    *job = (struct job_command){.given = JOB_OPTIONS_INIT(name), .options = *options};
    buffer_for_each (path, &options->policy_files, char *)
        if (job_options_add(&job->given, "policy", *path, error))
            return -error->code;
    return 0;
}

void job_command_free(struct job_command *job)
{
    job_options_free(&job->given);
    policy_free(&job->options.policy);
}

int job_command_parse(struct job_command *job, char ***words, struct error *error)
{
    for (const char *word; !job->wants_help && (word = **words) && *word == '-' && strcmp(word, "--") != 0;) {
        job->wants_help = !strcmp(word, "--help") || !strcmp(word, "-h");
        job->shows_tools |= !strcmp(word, "--show-tools");
        if (job->wants_help || !strcmp(word, "--show-tools"))
            ++*words;
        else if (job_options_take(&job->given, words, error))
            return -error->code;
    }
    return 0;
}

int job_command_help(const char *head, const char *tail, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    buffer_printf(&text, "%s", head);
    job_options_describe(&text);
    buffer_printf(&text, "%s", tail);
    return cli_print_buffer(&text, error);
}

int job_command_prepare(struct job_command *job, struct error *error)
{
    struct runtime_options *options = &job->options;
    if (options->sentry.network != NETWORK_AUTO)
        return error_set(error, EINVAL, "--network is not for %s, where --allow-net opens the network",
                         job->given.command);
    options->sentry.network = NETWORK_OUTWARD;
    options->sentry.overlay = true;
    options->sentry.init = true;
    if (job_options_apply(&job->given, &options->policy, error))
        return -error->code;
    if (!job->shows_tools)
        return 0;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(64 * MIB);
    return job_describe_tools(&options->policy, &text, error) ?: cli_print_buffer(&text, error) ?: CLI_HELPED;
}

void job_command_explain(struct error *error)
{
    if (error_drop_field(error))
        error_prefix(error, "cannot set up the sandbox");
}

/* A newcomer's first surprise is a program, or its interpreter, that the shell finds and the job does not. */
void job_command_explain_program(const char *program, bool has_default_root, bool has_tools,
                                 struct error *error)
{
    char interpreter[PATH_MAX], path[PATH_MAX];
    const struct error plain = *error;
    bool names_interpreter = plain.interpreter.size;
    if (names_interpreter) {
        snprintf(interpreter, sizeof(interpreter), "%.*s", plain.interpreter.size,
                 plain.text + plain.interpreter.start);
        program = interpreter;
    }
    bool is_path = strchr(program, '/');
    if (has_default_root && (is_path ? realpath(program, path) != NULL : host_path_find(program, path))) {
        bool tools_help = !has_tools && (!is_path || names_interpreter ||
                                         host_path_find(basename(program), (char[PATH_MAX]){0}));
        error_set(error, plain.code, "%s; the host has %s, which a job sees only by %s--ro, --rw or --cow",
                  plain.text, path, tools_help ? "--tools, " : "");
    } else if (!names_interpreter && strchr(program, ' ')) {
        error_set(error, plain.code, "%s; for a shell's command line, put sh -c before it", plain.text);
    }
    error->status = plain.status;
}

void job_command_explain_directory(const char *option, struct error *error)
{
    static const char runc_words[] = "chdir to cwd";
    const struct error plain = *error;
    if (!strncmp(plain.text, runc_words, strlen(runc_words)))
        error_set(error, plain.code, "%s; %s chooses another folder", plain.text, option);
}
