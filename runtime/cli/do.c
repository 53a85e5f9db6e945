#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "policy/policy_rules.h"
#include "runtime/cli/cli.h"
#include "runtime/job/host_path.h"
#include "runtime/job/job.h"

static const struct policy_ceilings default_ceilings = {.memory = 2 * GIB, .pids = 1024, .disk = 8 * GIB};

static const char help_head[] =
    "Usage: csbx [FLAG...] do [OPTION...] -- COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs a command that you do not trust. It sees the host's programs and libraries, and nothing else\n"
    "unless an option says so: no home folders, environment, network or processes. What it writes is\n"
    "thrown away. Options marked + can be repeated; csbx --help lists the flags.\n"
    "\n"
    "  csbx do --cow . --timeout 10s --allow-net example.org -- python3 job.py\n";

static const char help_tail[] =
    "\n"
    "Policy:\n"
    "  --policy FILE             the same rules as JSON, such as {\"timeout\": \"10s\", \"ro\": "
    "[\"data\"]};\n"
    "                            options add to its lists and replace its other values; - is standard input\n"
    "  --show-tools              print what --tools would show, and run nothing\n"
    "\n"
    "A SIZE is like 512K, 256M or 2G, and a TIME like 500ms, 10s or 5m. \"unlimited\" lifts a ceiling.\n"
    "The exit status is the command's, or: 124 timed out, 125 csbx failed or refused, 126 cannot be run,\n"
    "127 not found, 137 killed, as by a ceiling, 128+N signal N.\n";

static int print_help(struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    buffer_printf(&text, "%s", help_head);
    policy_describe_rules(&text, &default_ceilings);
    buffer_printf(&text, "%s", help_tail);
    return cli_print_buffer(&text, error);
}

struct given_option {
    char name[64];
    const char *value;
};

struct command_line {
    struct buffer options; /* of struct given_option, but for --policy */
    const char *policy_file;
    char **command;
    bool wants_help, shows_tools;
};

static void free_command_line(struct command_line *line)
{
    buffer_free(&line->options);
}

/*
 * Consumes --NAME VALUE, --NAME=VALUE or a switch. Unlike getopt it takes no abbreviation, which a new rule
 * could break.
 */
static int take_option(char ***words, struct command_line *line, struct error *error)
{
    const char *word = *(*words)++;
    int length = (int)strcspn(word, "=");
    struct given_option option = {.value = word[length] ? word + length + 1 : **words};
    if (word[1] != '-')
        return error_set(error, EINVAL, "unknown option %.*s (see csbx do --help)", length, word);
    snprintf(option.name, sizeof(option.name), "%.*s", length - 2, word + 2);
    bool is_policy = !strcmp(option.name, "policy");
    const struct policy_rule *rule =
        is_policy ? NULL : policy_rule_find(option.name, POLICY_FOR_JOB | POLICY_OPTION, error);
    if (!is_policy && !rule)
        return error_prefix(error, "--%s", option.name);
    if (!word[length] && rule && policy_rule_is_switch(rule))
        option.value = "true";
    else if (!word[length] && (!option.value || !strncmp(option.value, "--", 2)))
        return error_set(error, EINVAL, "--%s needs a value", option.name);
    else
        *words += !word[length];

    if (is_policy && line->policy_file)
        return error_set(error, EINVAL, "--policy is given twice");
    if (is_policy)
        line->policy_file = option.value;
    else
        buffer_append(&line->options, &option, sizeof(option));
    return line->options.failed ? error_set(error, E2BIG, "too many options") : 0;
}

static int split_command_line(char **words, struct command_line *line, struct error *error)
{
    while (*words && (*words)[0] == '-' && strcmp(*words, "--") != 0) {
        line->wants_help = !strcmp(*words, "--help") || !strcmp(*words, "-h");
        if (line->wants_help)
            return 0;
        if (!strcmp(*words, "--show-tools")) {
            line->shows_tools = true;
            words++;
        } else if (take_option(&words, line, error)) {
            return -error->code;
        }
    }
    line->command = *words && !strcmp(*words, "--") ? words + 1 : words;
    if (!*line->command && !line->shows_tools)
        return error_set(error, EINVAL, "do needs a command, as in: csbx do -- bash (see csbx do --help)");
    return 0;
}

static int read_policy(const struct command_line *line, struct policy *policy, struct error *error)
{
    policy->ceilings = default_ceilings;
    /* The list of allowed hosts is there even if it stays empty. */
    policy->network.layer_count = 1;
    if (line->policy_file && policy_read_file(policy, line->policy_file, POLICY_FOR_JOB, error))
        return -error->code;
    const struct given_option *options = (const struct given_option *)line->options.data;
    for (size_t i = 0; i < line->options.size / sizeof(*options); i++)
        if (policy_set_option(policy, options[i].name, options[i].value, error))
            return -error->code;
    if (policy->ceilings.kill_after && !policy->ceilings.timeout)
        return error_set(error, EINVAL, "--kill-after counts from the timeout, so it needs --timeout");
    return 0;
}

/* A terminal would swallow a redirection of any stream, and a job in the background must leave it alone. */
static bool is_interactive(void)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || !isatty(STDERR_FILENO))
        return false;
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground < 0 || foreground == getpgrp();
}

static int print_tools(const struct policy *policy, struct error *error)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(64 * MIB);
    return job_describe_tools(policy, &text, error) ?: cli_print_buffer(&text, error);
}

/* A newcomer's first surprise is a program, or its interpreter, that the shell finds and the job does not. */
static void explain_missing_program(const char *program, bool has_tools, struct error *error)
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
    if (is_path ? realpath(program, path) != NULL : host_path_find(program, path)) {
        bool tools_help = !has_tools && (!is_path || names_interpreter ||
                                         host_path_find(basename(program), (char[PATH_MAX]){0}));
        error_set(error, plain.code, "%s; the host has %s, which a job sees only by %s--ro, --rw or --cow",
                  plain.text, path, tools_help ? "--tools, " : "");
    } else if (!names_interpreter && strchr(program, ' ')) {
        error_set(error, plain.code, "%s; for a shell's command line, put sh -c before it", plain.text);
    }
    error->status = plain.status;
}

static int run_job(struct runtime_options *options, char **words, struct error *error)
{
    CLEANUP(free_command_line) struct command_line line = {.options = BUFFER_INIT(MIB), .command = words};
    line.policy_file = options->policy_file;
    if (split_command_line(words, &line, error))
        return -error->code;
    if (line.wants_help)
        return print_help(error);
    if (options->sentry.network != NETWORK_AUTO)
        return error_set(error, EINVAL, "--network is not for do, where --allow-net opens the network");
    options->sentry.network = NETWORK_OUTWARD;
    options->sentry.overlay = true;
    options->sentry.init = true;

    struct container_request request = {0};
    if (read_policy(&line, &options->policy, error))
        return -error->code;
    if (line.shows_tools)
        return print_tools(&options->policy, error);
    if (job_config(&options->policy, line.command, is_interactive(), &request.config, error))
        return -error->code;
    int status = container_run(options, &request, error);
    if (status < 0 && error->status && error->code == ENOENT && !options->policy.rootfs)
        explain_missing_program(line.command[0], options->policy.tools, error);
    return status;
}

int cli_do(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    struct runtime_options own = *options;
    int status = run_job(&own, argv + 1, error);
    results_note(own.results, &own.policy);
    policy_free(&own.policy);
    if (status >= 0)
        return status;
    /* The caller of `do` wrote no config.json, so the name of a field there would mean nothing. */
    if (error_drop_field(error))
        error_prefix(error, "cannot set up the sandbox");
    /* The usual 1 would pass for the command's own status. */
    if (!error->status)
        error->status = EXIT_SANDBOX_FAILED;
    return status;
}
