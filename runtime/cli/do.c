#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cli/job_command.h"
#include "runtime/job/job.h"

static const char help_head[] =
    "Usage: csbx [FLAG...] do [OPTION...] -- COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs a command that you do not trust. It sees the host's programs and libraries, and nothing else\n"
    "unless an option says so: no home folders, environment, network or processes. What it writes is\n"
    "thrown away. Options marked + can be repeated; csbx --help lists the flags.\n"
    "\n"
    "  csbx do --cow . --timeout 10s --allow-net example.org -- python3 job.py\n";

static const char help_tail[] =
    "The exit status is the command's, or: 124 timed out, 125 csbx failed or refused, 126 cannot be run,\n"
    "127 not found, 137 killed, as by a ceiling, 128+N signal N.\n";

static int check_options(const struct job_command *job, struct error *error)
{
    const struct policy_ceilings *ceilings = &job->options.policy.ceilings;
    if (ceilings->kill_after && !ceilings->timeout)
        return error_set(error, EINVAL, "--kill-after counts from the timeout, so it needs --timeout");
    /* A policy file may serve both commands. */
    if (job_options_has(&job->given, "idle-timeout"))
        return error_set(error, EINVAL, "--idle-timeout is for csbx up; --timeout bounds a job of csbx do");
    return 0;
}

static int run_job(struct job_command *job, char **words, struct error *error)
{
    struct runtime_options *options = &job->options;
    if (job_command_parse(job, &words, error))
        return -error->code;
    if (job->wants_help)
        return job_command_help(help_head, help_tail, error);
    char **command = *words && !strcmp(*words, "--") ? words + 1 : words;
    if (!*command && !job->shows_tools)
        return error_set(error, EINVAL, "do needs a command, as in: csbx do -- bash (see csbx do --help)");
    int err = job_command_prepare(job, error) ?: check_options(job, error);
    if (err)
        return MIN(err, 0);

    struct container_request request = {0};
    CLEANUP(job_origin_close) struct job_origin origin = JOB_ORIGIN_INIT;
    if (job_config(&options->policy, command, console_is_interactive(), &origin, &request.config, error))
        return -error->code;
    request.snapshot = origin.mount;
    int status = container_run(options, &request, error);
    if (status < 0 && error->code == ENOENT && error->status)
        job_command_explain_program(command[0], !options->policy.rootfs && !origin.is_image,
                                    options->policy.tools, error);
    else if (status < 0 && error->code == ENOENT)
        job_command_explain_directory("--workdir", error);
    return status;
}

int cli_do(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    CLEANUP(job_command_free) struct job_command job;
    int status = job_command_init(&job, "do", options, error) ?: run_job(&job, argv + 1, error);
    results_note(options->results, &job.options.policy);
    if (status >= 0)
        return status;
    job_command_explain(error);
    /* The usual 1 would pass for the command's own status. */
    if (!error->status)
        error->status = EXIT_SANDBOX_FAILED;
    return status;
}
