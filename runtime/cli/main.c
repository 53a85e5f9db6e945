#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "runtime/cli/cli.h"
#include "runtime/cli/refusal.h"
#include "runtime/container/state.h"

static const struct {
    const char *name;
    cli_command *run;
    const char *summary;
} commands[] = {
    {"do", cli_do, "run one command that you do not trust, with no bundle"},
    {"up", cli_up, "make a sandbox that lasts, for exec and the commands below"},
    {"down", cli_down, "end and remove it"},
    {"snapshot", cli_snapshot, "save a sandbox's files; list, delete, export and import such snapshots"},
    {"rollback", cli_rollback, "give a sandbox the files of a snapshot"},
    {"serve", cli_server, "serve E2B's API, for its SDKs"},
    {"mcp", cli_server, "give an MCP client a shell and files in a sandbox"},
    {"cp", cli_cp, "copy files into a sandbox or out of it"},
    {"run", cli_run, "run a bundle and wait for it"},
    {"create", cli_create, "build a container from a bundle"},
    {"start", cli_start, "let a created container run its program"},
    {"state", cli_state, "print a container's state"},
    {"kill", cli_kill, "send a container a signal"},
    {"delete", cli_delete, "remove a container"},
    {"exec", cli_exec, "run a further process in a container"},
    {"list", cli_list, "list the containers"},
    {"ps", cli_ps, "list a container's processes"},
    {"pause", cli_pause, "suspend a container's processes"},
    {"resume", cli_resume, "let them go on"},
    {"update", cli_update, "change a container's limits, or a sandbox's network rules and ports"},
    {"network", cli_network, "print a sandbox's network rules and ports"},
    {"events", cli_events, "report what a container uses, and when it runs out of memory"},
    {"audit", cli_audit, "summarise a log that --audit wrote"},
    {"changes", cli_changes, "list or apply the changes that --changes wrote, or a sandbox's"},
    {"rootfs", cli_archive, "make a root and a bundle from an image or a tar"},
    {"check", cli_check, "test whether this host can run csbx"},
    {"features", cli_features, "print what of the runtime specification is supported"},
    {"spec", cli_spec, "write a config.json to start from"},
};

static const char flags_help[] =
    "  --platform=seccomp|ptrace how calls are intercepted (default: seccomp where the kernel allows)\n"
    "  --strict                  let no call reach the host unseen by the sentry\n"
    "  --fast-path=on|off|eager  whether busy programs' calls are rewritten to bypass the host (default: "
    "on)\n"
    "  --overlay                 make the root writable, and keep all writes to it in a scratch folder\n"
    "  --network=MODE            auto (default), none, packet or relay\n"
    "  --host-sockets            allow connections to Unix sockets of the host in bind mounts\n"
    "  --policy FILE             hold the container to the rules in that file; can be repeated\n"
    "  --strace[=FILE]           print each intercepted call (default: to standard error)\n"
    "  --debug                   say more, such as which missing calls a program tried\n"
    "  --log FILE                append messages to that file instead of standard error\n"
    "  --log-format FORMAT       text (default) or json\n"
    "  --root DIR                where containers' state is kept (root's default: /run/csbx)\n"
    "  --cgroup-manager NAME     cgroupfs (default), systemd or disabled\n"
    "  --systemd-cgroup          the same as --cgroup-manager systemd\n"
    "  --rootless WHEN           auto, true or false; changes nothing, since csbx finds out what it may do\n"
    "  --help, --version\n";

static const char version[] = "csbx version " CSBX_VERSION "\nspec: " OCI_VERSION "\n";

/* The global flags that need more than to be stored. */
struct global_flags {
    const char *platform, *fast_path, *network, *cgroup_manager, *rootless, *log_format;
    bool systemd_cgroup, debug, version;
};

static void write_help(struct buffer *help)
{
    buffer_printf(help, "Usage: csbx [FLAG...] COMMAND [ARGUMENT...]\n\n"
                        "Runs OCI bundles under a user-space kernel, the sentry.\n\n"
                        "Commands (each takes --help):\n");
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        buffer_printf(help, "  %-9s %s\n", commands[i].name, commands[i].summary);
    buffer_printf(help, "\nFlags:\n%s", flags_help);
}

static int open_log(const struct global_flags *given, const char *path, struct error *error)
{
    int format = cli_choice("--log-format", given->log_format, (const char *[]){"text", "json", NULL}, error);
    if (format < 0)
        return format;
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, 0644) : STDERR_FILENO;
    if (fd < 0)
        return error_system(error, errno, "--log: %s", path);
    log_configure(fd, given->debug);
    log_set_format(format);
    return 0;
}

static int apply_choices(const struct global_flags *given, struct runtime_options *options,
                         struct error *error)
{
    int platform =
        cli_choice("--platform", given->platform, (const char *[]){"seccomp", "ptrace", NULL}, error);
    int network = cli_choice("--network", given->network,
                             (const char *[]){"auto", "none", "packet", "relay", NULL}, error);
    int manager = cli_choice("--cgroup-manager", given->cgroup_manager,
                             (const char *[]){"cgroupfs", "systemd", "disabled", NULL}, error);
    int rootless =
        cli_choice("--rootless", given->rootless, (const char *[]){"auto", "true", "false", NULL}, error);
    int fast_path =
        cli_choice("--fast-path", given->fast_path, (const char *[]){"on", "off", "eager", NULL}, error);
    if (platform < 0 || fast_path < 0 || network < 0 || manager < 0 || rootless < 0)
        return -error->code;
    options->platform = given->platform ? PLATFORM_SECCOMP + platform : PLATFORM_AUTOMATIC;
    options->sentry.network = network;
    options->sentry.fast_path = fast_path;
    options->cgroup_manager = given->systemd_cgroup && !given->cgroup_manager ? MANAGER_SYSTEMD : manager;
    return *options->state_root ? 0 : error_set(error, EINVAL, "--root needs a value");
}

static cli_command *find_command(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (!strcmp(name, commands[i].name))
            return commands[i].run;
    return NULL;
}

/* Sets `*command` to the subcommand's word, once the flags before it have been understood. */
static int dispatch(int argc, char **argv, struct results *results, char ***command, struct error *error)
{
    struct runtime_options options = {.state_root = state_default_root(), .results = results};
    struct global_flags given = {0};
    AUTO_BUFFER struct buffer policy_files = BUFFER_INIT(MIB);
    const struct cli_flag flags[] = {
        {"platform", .value = &given.platform},
        {"strict", .given = &options.sentry.strict},
        {"fast-path", .value = &given.fast_path},
        {"overlay", .given = &options.sentry.overlay},
        {"network", .value = &given.network},
        {"host-sockets", .given = &options.sentry.host_sockets},
        {"policy", .list = &policy_files},
        {"strace", .given = &options.strace, .value = &options.strace_file},
        {"debug", .given = &given.debug},
        {"log", .value = &options.log_file},
        {"log-format", .value = &given.log_format},
        {"root", .value = &options.state_root},
        {"cgroup-manager", .value = &given.cgroup_manager},
        {"systemd-cgroup", .given = &given.systemd_cgroup},
        {"rootless", .value = &given.rootless},
        {"version", 'v', .given = &given.version},
        {0},
    };
    AUTO_BUFFER struct buffer help = BUFFER_INIT(MIB);
    write_help(&help);
    int err = cli_parse(argc, argv, &(struct cli_syntax){buffer_text(&help), flags, 0, INT_MAX, true}, error);
    if (err)
        return MIN(err, 0);
    if (given.version)
        return cli_print(version, error);
    if (open_log(&given, options.log_file, error) || apply_choices(&given, &options, error))
        return -error->code;
    if (optind == argc)
        return error_set(error, EINVAL, "no command given (see csbx --help)");

    options.policy_files = policy_files;
    int first = optind;
    optind = 0;
    *command = argv + first;
    cli_flag_words = argv + 1;
    cli_command *run = find_command(argv[first]);
    return run ? run(&options, argc - first, argv + first, error)
               : error_set(error, EINVAL, "unknown command \"%s\" (see csbx --help)", argv[first]);
}

/* Some engines look for the reason in the log, and others on standard error. */
static void report(const struct error *error)
{
    log_error("%s", error->text);
    if (log_redirect(STDERR_FILENO) == STDERR_FILENO)
        return;
    log_set_format(LOG_TEXT);
    log_error("%s", error->text);
}

/* Undoes what csbx may have inherited: a closed standard stream, or an ignored SIGCHLD. */
static void normalise_process(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    signal(SIGCHLD, SIG_DFL);
}

static char **guess_command(char **words)
{
    while (*words && !find_command(*words))
        words++;
    return words;
}

int main(int argc, char **argv)
{
    struct error error = {0};
    struct results results;
    char **command = NULL;
    normalise_process();
    results_init(&results);
    int status = dispatch(argc, argv, &results, &command, &error);
    if (status >= 0)
        return status;
    command = command ?: guess_command(argv);
    if (*command)
        refusal_find_results(&results, argv, command);
    status = results_finish(&results, error.status ?: 1, error.text);
    report(&error);
    return status;
}
