#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "runtime/cli/cli.h"
#include "runtime/container/environment.h"
#include "runtime/container/exec_agent.h"
#include "runtime/container/host_support.h"

/* As with runc, which so keeps its own failures apart from most programs'. */
#define EXIT_EXEC_FAILED 255
#define MAX_ID (UINT32_MAX - 1)

static const char help[] = "Usage: csbx [FLAG...] exec [OPTION...] ID COMMAND [ARGUMENT...]\n"
                           "       csbx [FLAG...] exec [OPTION...] --process FILE ID\n"
                           "\n"
                           "Runs a further process in a container, and exits with its status.\n"
                           "\n"
                           "  -p, --process FILE         the whole process, as config.json would give it\n"
                           "  -d, --detach               return once it has started\n"
                           "  --pid-file FILE            write there the pid that stands for it\n"
                           "  --console-socket PATH      send its terminal's master to that Unix socket\n"
                           "  --preserve-fds N           also pass N descriptors from 3 on\n"
                           "  --ignore-paused            in a paused container, wait for it to be resumed\n"
                           "\n"
                           "Without --process it is like the container's first process, but for these:\n"
                           "  -t, --tty                  give it a terminal\n"
                           "  --cwd DIR                  its working folder\n"
                           "  -e, --env NAME=VALUE       set a variable\n"
                           "  -u, --user UID[:GID]       its user and group\n"
                           "  -g, --additional-gids GID  add a group\n"
                           "  -c, --cap CAP_NAME         add a capability\n"
                           "  --no-new-privs[=false]     let no program raise its privileges\n";

struct exec_flags {
    const char *process_file, *pid_file, *preserve_fds, *cwd, *user, *cgroup, *label;
    const char *no_new_privileges;                 /* what follows "=", if `sets_privileges` */
    struct buffer variables, groups, capabilities; /* of `char *` */
    bool terminal, sets_privileges, ignore_paused;
    struct guest_io_request io;
};

static void exec_flags_free(struct exec_flags *given)
{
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

/* Turns the config's process into the one that the flags describe. */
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
    int allows_new = cli_choice("--no-new-privs", given->no_new_privileges,
                                (const char *[]){"true", "false", NULL}, error);
    if (allows_new < 0)
        return allows_new;
    if (given->sets_privileges)
        process->no_new_privileges = !allows_new;
    int err = set_variables(config, words_of(&given->variables), error);
    if (!err)
        err = add_groups(config, words_of(&given->groups), error);
    if (!err)
        err = add_capabilities(&process->capabilities, words_of(&given->capabilities), error);
    if (!err && given->user)
        err = set_user(process, given->user, error);
    return err;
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

/* `words` are the id and the command. */
static int execute(const char *root, struct exec_flags *given, struct oci_strings words, struct error *error)
{
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    struct oci_config *document = NULL;
    int status = check_flags(given, error);
    if (!status)
        status = container_load(&container, root, words.items[0], CONTAINER_UNLOCKED, error);
    if (!status)
        status = check_status(&container, given->ignore_paused, error);
    if (!status && given->process_file)
        status = oci_process_load(given->process_file, &document, error)
                     ?: host_check_undecoded(document, given->process_file, error);
    else if (!status)
        status = adapt_process(container.config, given,
                               (struct oci_strings){words.items + 1, words.count - 1}, error);
    if (!status)
        status = container_connect(&container, error);
    if (!status)
        status = exec_agent_run(container.control, document ? &document->process : &container.config->process,
                                &given->io, given->pid_file, error);
    oci_config_free(document);
    return status;
}

int cli_exec(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    CLEANUP(exec_flags_free)
    struct exec_flags given = {.variables.limit = MIB, .groups.limit = MIB, .capabilities.limit = MIB};
    const struct cli_flag flags[] = {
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
    int status = cli_parse(argc, argv, &(struct cli_syntax){help, flags, 1, INT_MAX, true}, error);
    if (status)
        return MIN(status, 0);
    status = execute(options->state_root, &given,
                     (struct oci_strings){argv + optind, (size_t)(argc - optind)}, error);
    if (status >= 0)
        return status;
    error->status = EXIT_EXEC_FAILED;
    return error_prefix(error, "exec failed");
}
