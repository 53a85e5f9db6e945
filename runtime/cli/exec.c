#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "policy/policy_rules.h"
#include "policy/quantity.h"
#include "runtime/cli/job_command.h"
#include "runtime/cli/step_agent.h"
#include "runtime/container/durable.h"
#include "runtime/container/environment.h"
#include "runtime/container/exec_agent.h"
#include "runtime/container/host_support.h"
#include "runtime/sandbox/settings.h"
#include "snapshot/manifest.h"

/* As with runc, which so keeps its own failures apart from most programs'. */
#define EXIT_EXEC_FAILED 255
#define MAX_ID (UINT32_MAX - 1)

static const char help[] =
    "Usage: csbx [FLAG...] exec [OPTION...] ID [--] COMMAND [ARGUMENT...]\n"
    "       csbx [FLAG...] exec [OPTION...] --process FILE ID\n"
    "\n"
    "Runs a command in a sandbox or a container, and exits with its status.\n"
    "\n"
    "  csbx exec --timeout 30s --report r.json dev -- make test\n"
    "\n"
    "In a sandbox of csbx up, or with one of these five options, it is a step: a limit ends all of its\n"
    "processes and no others, it returns when the command does, and its statuses are those of csbx do.\n"
    "  --timeout TIME             stop the step after this long, with status 124\n"
    "  --max-output SIZE          stop it beyond this much on standard output and error\n"
    "  --truncate-output SIZE     beyond this much output keep the head and the tail, and let it finish\n"
    "  --report FILE              write how it ended and what it used, as JSON\n"
    "  --report-fd N              write that report to this open descriptor\n"
    "\n"
    "  -p, --process FILE         the whole process, as config.json would give it\n"
    "  -d, --detach               return once it has started\n"
    "  --pid-file FILE            write there the pid that stands for it\n"
    "  --console-socket PATH      send its terminal's master to that Unix socket\n"
    "  --preserve-fds N           also pass N descriptors from 3 on\n"
    "  --ignore-paused            in a paused container, wait for it to be resumed\n"
    "\n"
    "Without --process it is like the container's first process, but for these:\n"
    "  -t, --tty                  give it a terminal; a sandbox does so unasked if csbx runs on one\n"
    "  --cwd DIR                  its working folder\n"
    "  -e, --env NAME=VALUE       set a variable\n"
    "  -u, --user USER[:GROUP]    its user and group: numbers, or in a sandbox also names\n"
    "  -g, --additional-gids GID  add a group\n"
    "  -c, --cap CAP_NAME         add a capability\n"
    "  --no-new-privs[=false]     let no program raise its privileges\n";

/* The options of `do` that a step takes. */
static const char *const step_options[] = {"report", "report-fd", "timeout", "max-output", "truncate-output"};

struct exec_flags {
    const char *step_values[ARRAY_SIZE(step_options)];
    struct policy policy; /* with those values */
    bool is_step, in_sandbox;
    bool has_separator;
    const char *process_file, *pid_file, *preserve_fds, *cwd, *user, *cgroup, *label;
    const char *no_new_privileges;                 /* what follows "=", if `sets_privileges` */
    struct buffer variables, groups, capabilities; /* of `char *` */
    bool terminal, sets_privileges, ignore_paused;
    struct guest_io_request io;
};

static void exec_flags_free(struct exec_flags *given)
{
    policy_free(&given->policy);
    buffer_free(&given->variables);
    buffer_free(&given->groups);
    buffer_free(&given->capabilities);
}

static struct oci_strings words_of(const struct buffer *list)
{
    return (struct oci_strings){(char **)(void *)list->data, list->size / sizeof(char *)};
}

static int set_variables(struct oci_config *config, struct oci_strings words, struct error *error)
{
    for (size_t i = 0; i < words.count; i++)
        if (*words.items[i] == '=' || !strchr(words.items[i], '='))
            return error_set(error, EINVAL, "--env: expected NAME=value, found \"%s\"", words.items[i]);
    return environment_add(config, words) ? error_system(error, ENOMEM, "--env") : 0;
}

static int add_groups(struct oci_config *config, struct oci_strings words, struct error *error)
{
    struct oci_process *process = &config->process;
    size_t count = process->group_count + words.count;
    if (count > NGROUPS_MAX)
        return error_set(error, EINVAL, "--additional-gids: more than %d groups", NGROUPS_MAX);
    gid_t *groups = oci_config_allocate(config, count + 1, sizeof(*groups));
    if (!groups)
        return error_system(error, ENOMEM, "--additional-gids");
    for (size_t i = 0; i < process->group_count; i++)
        groups[i] = process->groups[i];
    process->groups = groups;
    for (size_t i = 0; i < words.count; i++) {
        int64_t group = cli_number("--additional-gids", words.items[i], MAX_ID, error);
        if (group < 0)
            return (int)group;
        groups[process->group_count++] = (gid_t)group;
    }
    return 0;
}

static int add_capabilities(struct oci_capabilities *sets, struct oci_strings words, struct error *error)
{
    for (size_t i = 0; i < words.count; i++) {
        uint64_t bit = oci_capability_bit(words.items[i]);
        if (!bit)
            return error_set(error, EINVAL, "--cap: unknown capability \"%s\" (a name is like CAP_KILL)",
                             words.items[i]);
        sets->bounding |= bit;
        sets->effective |= bit;
        sets->permitted |= bit;
        sets->ambient |= bit & sets->inheritable;
    }
    return 0;
}

static int set_user(struct oci_process *process, const char *word, struct error *error)
{
    AUTO_FREE char *user = memory_string(word);
    if (!user)
        return error_system(error, ENOMEM, "--user");
    char *group = user;
    strsep(&group, ":");
    int64_t uid = cli_number("--user", user, MAX_ID, error);
    int64_t gid = group ? cli_number("--user", group, MAX_ID, error) : process->gid;
    process->uid = (uid_t)uid;
    process->gid = (gid_t)gid;
    return uid < 0 || gid < 0 ? -error->code : 0;
}

static int set_privileges(struct oci_config *config, const struct exec_flags *given, struct error *error)
{
    int allows_new = cli_choice("--no-new-privs", given->no_new_privileges,
                                (const char *[]){"true", "false", NULL}, error);
    if (allows_new < 0)
        return allows_new;
    if (given->sets_privileges)
        config->process.no_new_privileges = !allows_new;
    return add_groups(config, words_of(&given->groups), error)
               ?: add_capabilities(&config->process.capabilities, words_of(&given->capabilities), error);
}

/* Turns a container's process into the one that the flags describe. */
static int adapt_process(struct oci_config *config, const struct exec_flags *given,
                         struct oci_strings command, struct error *error)
{
    struct oci_process *process = &config->process;
    if (!command.count)
        return error_set(error, EINVAL, "process args cannot be empty");
    if (given->cwd && given->cwd[0] != '/')
        return error_set(error, EINVAL, "--cwd: \"%s\" must be an absolute path", given->cwd);
    process->args = command;
    process->cwd = given->cwd ? (char *)given->cwd : process->cwd;
    process->terminal = given->terminal;
    int err =
        set_variables(config, words_of(&given->variables), error) ?: set_privileges(config, given, error);
    return err || !given->user ? err : set_user(process, given->user, error);
}

/* The same for a sandbox, where the library applies the user, the working directory and the variables. */
static int describe_step(struct oci_config *config, struct exec_flags *given, struct oci_strings command,
                         struct step_request *step, struct error *error)
{
    struct oci_process *process = &config->process;
    if (!command.count)
        return error_set(error, EINVAL, "exec needs a command, as in: csbx exec dev -- bash");
    process->terminal = given->terminal || (!given->io.detached && console_is_interactive());
    static char terminal_type[NAME_MAX];
    snprintf(terminal_type, sizeof(terminal_type), "TERM=%s", getenv("TERM") ?: "xterm");
    if (process->terminal && environment_add(config, (struct oci_strings){(char *[]){terminal_type}, 1}))
        return error_system(error, ENOMEM, "TERM");
    if (given->user)
        process->group_count = 0;
    buffer_extend(&given->variables, sizeof(char *));
    if (given->variables.failed)
        return error_set(error, E2BIG, "--env is given too often");
    *step = (struct step_request){command.items, words_of(&given->variables).items, given->user,
                                  .cwd = given->cwd};
    return set_privileges(config, given, error);
}

/* Notes the places for a report whatever else is wrong, so that an earlier step's is not taken for this
 * one's. */
static int read_step_options(struct exec_flags *given, struct results *results, struct error *error)
{
    int err = 0;
    for (size_t i = 0; i < ARRAY_SIZE(step_options); i++) {
        given->is_step |= given->step_values[i] != NULL;
        struct error failure;
        if (given->step_values[i] &&
            policy_set_option(&given->policy, step_options[i], given->step_values[i], &failure) && !err) {
            *error = failure;
            err = -failure.code;
        }
    }
    results_note(results, &given->policy);
    const struct policy *policy = &given->policy;
    if (!err && given->io.detached && (policy->report || policy->report_fd))
        return error_set(error, EINVAL, "--detach returns before the step ends, so it can write no report");
    return err;
}

/*
 * Even a refused step writes its report, so this comes before any other check. `names` are the `count` words
 * of which one may name the sandbox.
 */
static int protect_own_results(const struct runtime_options *options, char **names, int count,
                               struct error *error)
{
    char *report = options->results->report;
    struct sandbox_place place;
    struct error ignored;
    if (!*report || sandbox_place_find(&place, options->state_root, &ignored))
        return 0;
    for (int i = 0; i < count; i++) {
        AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
        if (!sandbox_open(&sandbox, &place, names[i], &ignored) &&
            sandbox_settings_check_result(&sandbox.settings, "--report", report, error)) {
            *report = '\0';
            return -error->code;
        }
    }
    return 0;
}

static int check_flags(struct exec_flags *given, struct error *error)
{
    if (given->cgroup && *given->cgroup && strcmp(given->cgroup, "/") != 0)
        return error_set(error, EOPNOTSUPP, "--cgroup: not supported: all of a sandbox shares one cgroup");
    if (given->label)
        log_warning("--apparmor and --process-label: not supported, and ignored");
    int64_t count = cli_number("--preserve-fds", given->preserve_fds, GUEST_MAX_PRESERVED, error);
    given->io.preserved_count = (size_t)MAX(count, 0);
    return (int)MIN(count, 0);
}

static int check_status(const struct container *container, bool ignore_paused, struct error *error)
{
    enum container_status status = container_status(container);
    if (status == CONTAINER_PAUSED && !ignore_paused)
        return error_set(error, EBUSY, "cannot exec in a paused container (use --ignore-paused to override)");
    if (status == CONTAINER_STOPPED || status == CONTAINER_CREATING)
        return error_set(error, ESRCH, "cannot exec in a %s container", container_status_name(status));
    return 0;
}

static int check_sandbox(const struct sandbox *sandbox, bool ignore_paused, struct error *error)
{
    enum container_status status = container_status(&sandbox->container);
    if (status == CONTAINER_PAUSED && !ignore_paused)
        return error_set(error, EBUSY, "the sandbox %s is paused; csbx resume %s lets it go on",
                         sandbox->name, sandbox->name);
    if (status == CONTAINER_CREATING)
        return error_set(error, EBUSY, "the sandbox %s is not ready yet", sandbox->name);
    return status == CONTAINER_STOPPED ? sandbox_explain_stop(sandbox, error) : 0;
}

/* Opens a sandbox or, into its `container`, any other container. */
static int open_target(struct sandbox *target, const char *root, const char *id, struct exec_flags *given,
                       struct error *error)
{
    struct sandbox_place place;
    int err = sandbox_place_find(&place, root, error) ?: sandbox_open(target, &place, id, error);
    if (!err) {
        given->is_step = given->in_sandbox = true;
        return check_sandbox(target, given->ignore_paused, error);
    }
    /* Engines give neither of the two, and know runc's words and status for an id that does not exist. */
    if (err == -ENOENT && given->has_separator)
        given->is_step = true;
    if (err == -EUCLEAN || (err == -ENOENT && given->is_step))
        return err;
    if (err != -EMEDIUMTYPE) {
        sandbox_close(target);
        if (container_load(&target->container, root, id, CONTAINER_UNLOCKED, error))
            return -error->code;
    }
    return check_status(&target->container, given->ignore_paused, error);
}

/* A sandbox's own ceiling is both the default and the most that a step can have. */
static int apply_ceiling(const char *option, uint64_t asked, uint64_t ceiling, uint64_t *out,
                         struct error *error)
{
    *out = asked ?: ceiling;
    if (!ceiling || *out <= ceiling)
        return 0;
    return error_set(error, EINVAL, "--%s: the sandbox allows a step at most %s", option,
                     quantity_format(QUANTITY_SIZE, ceiling).text);
}

/* A sandbox's config lacks its mounts, by which a report is kept out of its reach. */
static int add_writable_mounts(struct sandbox *sandbox, struct error *error)
{
    struct oci_config *config = sandbox->container.config;
    config->mounts = oci_config_allocate(config, sandbox->settings.mount_count + 1, sizeof(*config->mounts));
    if (!config->mounts)
        return error_system(error, ENOMEM, "--report");
    for (size_t i = 0; i < sandbox->settings.mount_count; i++)
        if (sandbox->settings.mounts[i].kind == POLICY_READ_WRITE)
            config->mounts[config->mount_count++] =
                (struct oci_mount){.type = OCI_MOUNT_BIND, .source = sandbox->settings.mounts[i].source};
    return 0;
}

/* Adds the way out to an ENOENT, which is the program's if it has a status. */
static void explain_missing(const struct sandbox *sandbox, const char *program, struct error *error)
{
    AUTO_BUFFER struct buffer base = BUFFER_INIT(MANIFEST_MAX_BYTES);
    if (!error->status)
        return job_command_explain_directory("--cwd", error);
    bool has_default_root = !durable_read(&sandbox->container, DURABLE_BASE, &base, &(struct error){0}) &&
                            manifest_root_is(&base, MANIFEST_ROOT_DEFAULT);
    job_command_explain_program(program, has_default_root, manifest_find(&base, MANIFEST_TOOLS).key, error);
}

static int run_step(struct sandbox *target, const struct exec_flags *given,
                    struct step_agent_request *request, struct error *error)
{
    const struct policy_ceilings *asked = &given->policy.ceilings, *ceilings = &target->settings.ceilings;
    request->io = given->io;
    request->pid_file = given->pid_file;
    request->step.terminal = request->process->terminal;
    request->step.timeout = asked->timeout;
    request->step.wants_report = given->policy.report || given->policy.report_fd;
    if (apply_ceiling("max-output", asked->output, ceilings->output, &request->step.max_output, error) ||
        apply_ceiling("truncate-output", asked->truncate_output, ceilings->truncate_output,
                      &request->io.truncate, error))
        return -error->code;
    if (given->in_sandbox && given->policy.report && add_writable_mounts(target, error))
        return -error->code;
    int status = step_agent_run(&target->container, request, error);
    if (status == -ESRCH && given->in_sandbox)
        return sandbox_explain_stop(target, error);
    if (status == -ENOENT && request->step.argv)
        explain_missing(target, request->step.argv[0], error);
    return status;
}

static int execute(const struct runtime_options *options, struct exec_flags *given, const char *id,
                   struct oci_strings command, struct error *error)
{
    AUTO_SANDBOX struct sandbox target = SANDBOX_INIT;
    if (check_flags(given, error) || open_target(&target, options->state_root, id, given, error))
        return -error->code;
    struct container *container = &target.container;
    struct step_agent_request request = {&container->config->process, .results = options->results};
    struct oci_config *document = NULL;
    int status;
    if (given->process_file)
        status = oci_process_load(given->process_file, &document, error)
                     ?: host_check_undecoded(document, given->process_file, error);
    else if (given->in_sandbox)
        status = describe_step(container->config, given, command, &request.step, error);
    else
        status = adapt_process(container->config, given, command, error);
    if (document)
        request.process = &document->process;
    if (!status && given->is_step)
        status = run_step(&target, given, &request, error);
    else if (!status)
        status =
            container_connect(container, error)
                ?: exec_agent_run(container->control, request.process, &given->io, given->pid_file, error);
    oci_config_free(document);
    return status;
}

/* Options may stand before and after the id. Leaves the command from `(*argv)[optind]` on. */
static int parse(int *argc, char ***argv, const struct cli_flag *flags, struct exec_flags *given,
                 struct error *error)
{
    int status = cli_parse(*argc, *argv, &(struct cli_syntax){help, flags, 1, INT_MAX, true}, error);
    if (status)
        return status;
    given->has_separator = !strcmp((*argv)[optind - 1], "--");
    *argc -= optind;
    *argv += optind;
    optind = 0;
    status = cli_parse(*argc, *argv, &(struct cli_syntax){help, flags, 0, INT_MAX, true}, error);
    given->has_separator |= !status && !strcmp((*argv)[optind - 1], "--");
    return status;
}

int cli_exec(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    CLEANUP(exec_flags_free)
    struct exec_flags given = {.variables.limit = MIB, .groups.limit = MIB, .capabilities.limit = MIB};
    const struct cli_flag flags[] = {
        {step_options[0], .value = &given.step_values[0]},
        {step_options[1], .value = &given.step_values[1]},
        {step_options[2], .value = &given.step_values[2]},
        {step_options[3], .value = &given.step_values[3]},
        {step_options[4], .value = &given.step_values[4]},
        {"process", 'p', .value = &given.process_file},
        {"detach", 'd', .given = &given.io.detached},
        {"pid-file", .value = &given.pid_file},
        {"console-socket", .value = &given.io.console_socket},
        {"preserve-fds", .value = &given.preserve_fds},
        {"ignore-paused", .given = &given.ignore_paused},
        {"tty", 't', .given = &given.terminal},
        {"cwd", .value = &given.cwd},
        {"env", 'e', .list = &given.variables},
        {"user", 'u', .value = &given.user},
        {"additional-gids", 'g', .list = &given.groups},
        {"cap", 'c', .list = &given.capabilities},
        {"no-new-privs", .given = &given.sets_privileges, .value = &given.no_new_privileges},
        {"cgroup", .value = &given.cgroup},
        {"apparmor", .value = &given.label},
        {"process-label", .value = &given.label},
        {0},
    };
    int status = parse(&argc, &argv, flags, &given, error);
    if (status == CLI_HELPED)
        return 0;
    struct error ignored;
    int err = read_step_options(&given, options->results, status ? &ignored : error);
    status = protect_own_results(options, argv, status ? argc : 1, error) ?: status;
    if (!status)
        status = err
                     ?: execute(options, &given, argv[0],
                                (struct oci_strings){argv + optind, (size_t)(argc - optind)}, error);
    if (status >= 0)
        return status;
    if (given.is_step) {
        error_drop_field(error);
        error->status = error->status ?: EXIT_SANDBOX_FAILED;
        return status;
    }
    error->status = EXIT_EXEC_FAILED;
    return error_prefix(error, "exec failed");
}
