#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/cli/job_command.h"
#include "runtime/container/durable.h"
#include "runtime/job/job.h"
#include "runtime/sandbox/ending.h"
#include "runtime/sandbox/settings.h"
#include "runtime/sandbox/spawn.h"

static const char help_head[] =
    "Usage: csbx [FLAG...] up NAME [OPTION...]\n"
    "\n"
    "Makes a sandbox that lasts until `csbx down NAME`, and returns when it is ready for `csbx exec`. It "
    "has\n"
    "the options and the defaults of `csbx do`, and those marked + can be repeated.\n"
    "\n"
    "  csbx up dev --cow . --memory 1G --idle-timeout 1h\n";

static const char help_tail[] =
    "--timeout is the sandbox's lifetime. --max-output and --truncate-output bound each step, and the other\n"
    "ceilings all steps together. --report and --changes are written when the sandbox ends.\n";

/* The name may stand before, among or after the options. */
static int parse(struct job_command *job, char **words, const char **name, struct error *error)
{
    while (!job_command_parse(job, &words, error)) {
        if (job->wants_help)
            return 0;
        if (*words && !*name && !strcmp(*words, "--"))
            words++;
        if (!*words && (*name || job->shows_tools))
            return 0;
        if (!*words)
            return error_set(error, EINVAL, "up needs a name, as in: csbx up dev (see csbx up --help)");
        if (*name)
            return error_set(error, EINVAL,
                             "up takes one name and no command; csbx exec %.80s -- COMMAND runs one", *name);
        *name = *words++;
    }
    return -error->code;
}

/* Whatever would keep a descriptor of the caller's open would keep the caller waiting. */
static int check_options(const struct runtime_options *options, struct error *error)
{
    if (options->policy.report_fd)
        return error_set(error, EINVAL, "--report-fd is not for up; csbx down and csbx exec take it");
    if (options->strace && !options->strace_file)
        return error_set(error, EINVAL, "--strace needs a file here, since up returns: --strace=FILE");
    return 0;
}

/* Warnings from the setup are for whoever runs `up`, and later ones for `down`. */
static void show_first_messages(const struct container *container)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB);
    sandbox_read_messages(container, &text);
    if (text.size && !fd_write_all(STDERR_FILENO, text.data, text.size))
        close(durable_open(container, DURABLE_MESSAGES, O_WRONLY | O_TRUNC, &(struct error){0}));
}

static int create(struct runtime_options *options, const char *name, const struct spawn_order *order,
                  struct error *error)
{
    struct sandbox_place place;
    if (sandbox_check_name(name, error) || sandbox_place_find(&place, options->state_root, error) ||
        durable_recover(place.store, place.root, name, error))
        return -error->code;
    struct container_lasting lasting = {place.store, .timeout = order->timeout};
    struct container_request request = {.id = name, .io.detached = true, .lasting = &lasting};
    options->sentry.lasting = true;
    /* The sentry never runs this command, and each step replaces it. */
    static char *placeholder[] = {"sh", NULL};
    CLEANUP(job_origin_close) struct job_origin origin = JOB_ORIGIN_INIT;
    if (job_config(&options->policy, placeholder, false, &origin, &request.config, error))
        return -error->code;
    request.snapshot = origin.mount;
    lasting.base = &origin.base;
    /* Network rules can be added later, so the broker stays in the host's namespace. */
    request.config->namespaces[OCI_NAMESPACE_NETWORK].given = false;

    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    struct sandbox_settings settings = sandbox_settings_make(&options->policy, order->labels, order->timeout);
    sandbox_settings_encode(&settings, &text);
    lasting.settings = &text;
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    int err = container_create(&container, options, &request, error);
    if (err == -EEXIST && options->results->state == RESULTS_FOREIGN)
        return error_set(error, EEXIST, "the name %s is taken; csbx down %s frees it", name, name);
    if (!err)
        show_first_messages(&container);
    return err;
}

static int run(const struct runtime_options *options, char **words, const struct spawn_order *order,
               struct error *error)
{
    CLEANUP(job_command_free) struct job_command job;
    const char *name = NULL;
    if (job_command_init(&job, "up", options, error) || parse(&job, words, &name, error))
        return -error->code;
    if (job.wants_help)
        return job_command_help(help_head, help_tail, error);
    int err = job_command_prepare(&job, error);
    if (err)
        return MIN(err, 0);
    return check_options(&job.options, error) ?: create(&job.options, name, order, error);
}

int cli_up(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    CLEANUP(spawn_order_free) struct spawn_order order = {0};
    bool is_spawned = argv[1] && !strcmp(argv[1], SPAWN_OPTION);
    int err = is_spawned ? spawn_order_read(&order, error) : 0;
    if (!err)
        err = run(options, argv + 1 + is_spawned, &order, error);
    if (!err)
        return 0;
    /* Until the name is this command's, the results may be those of a sandbox that runs under it. */
    if (options->results->state == RESULTS_OLD)
        options->results->state = RESULTS_FOREIGN;
    job_command_explain(error);
    if (is_spawned)
        spawn_order_refuse(error);
    return -error->code;
}
