#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "runtime/cli/cli.h"
#include "runtime/state.h"

static const char help[] =
    "Usage: csbx [FLAG...] COMMAND [ARGUMENT...]\n"
    "\n"
    "Runs OCI bundles under a user-space kernel, the sentry.\n"
    "\n"
    "Commands:\n"
    "  run BUNDLE/               run the bundle in that folder\n"
    "  run [--bundle DIR] ID     the same, as runc spells it\n"
    "  spec [--bundle DIR]       write a config.json to start from (--rootless: for an ordinary user)\n"
    "\n"
    "Flags:\n"
    "  --platform=seccomp|ptrace how calls are intercepted (default: seccomp where the kernel allows)\n"
    "  --strict                  let no call reach the host unseen by the sentry\n"
    "  --overlay                 make the root writable, and keep all writes to it in memory\n"
    "  --network=MODE            auto (default), none, packet or relay\n"
    "  --host-sockets            allow connections to Unix sockets of the host in bind mounts\n"
    "  --strace[=FILE]           print each intercepted call (default: to standard error)\n"
    "  --debug                   say more, such as which missing calls a program tried\n"
    "  --root DIR                where containers' state is kept (default: /run/csbx)\n"
    "  --help, --version\n";

static const char version[] = "csbx version " CSBX_VERSION "\nspec: 1.2.0\n";

static const struct {
    const char *name;
    cli_command *run;
} commands[] = {{"run", cli_run}, {"spec", cli_spec}};

/* Returns the position of `word` in `choices`, which ends with NULL, or -1. */
static int find_choice(const char *word, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (!strcmp(word, choices[i]))
            return i;
    return -1;
}

static int apply_flag(int flag, struct runtime_options *options, struct error *error)
{
    int choice;
    switch (flag) {
    case 'P':
        choice = find_choice(optarg, (const char *[]){"seccomp", "ptrace", NULL});
        options->platform = choice ? PLATFORM_PTRACE : PLATFORM_SECCOMP;
        return choice < 0
                   ? error_set(error, EINVAL, "--platform: \"%s\" is neither seccomp nor ptrace", optarg)
                   : 0;
    case 'N':
        choice = find_choice(optarg, (const char *[]){"auto", "none", "packet", "relay", NULL});
        options->sentry.network = MAX(choice, 0);
        return choice < 0
                   ? error_set(error, EINVAL, "--network: \"%s\" is not auto, none, packet or relay", optarg)
                   : 0;
    case 'S':
        options->sentry.strict = true;
        return 0;
    case 'O':
        options->sentry.overlay = true;
        return 0;
    case 'H':
        options->sentry.host_sockets = true;
        return 0;
    case 'T':
        options->strace = true;
        options->strace_file = optarg;
        return 0;
    case 'D':
        options->debug = true;
        return 0;
    case 'R':
        options->state_root = optarg;
        return *optarg ? 0 : error_set(error, EINVAL, "--root needs a value");
    default:
        return -error->code;
    }
}

static int dispatch(int argc, char **argv, struct error *error)
{
    static const struct option flags[] = {
        {"platform", required_argument, NULL, 'P'},
        {"network", required_argument, NULL, 'N'},
        {"strict", no_argument, NULL, 'S'},
        {"overlay", no_argument, NULL, 'O'},
        {"host-sockets", no_argument, NULL, 'H'},
        {"strace", optional_argument, NULL, 'T'},
        {"debug", no_argument, NULL, 'D'},
        {"root", required_argument, NULL, 'R'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    struct runtime_options options = {.state_root = state_default_root()};
    for (int flag; (flag = cli_next_option(argc, argv, "+:hv", flags, error)) != -1;) {
        if (flag == 'h' || flag == 'v')
            return cli_print(flag == 'h' ? help : version);
        if (apply_flag(flag, &options, error))
            return -error->code;
    }
    log_configure(STDERR_FILENO, options.debug);
    if (optind == argc)
        return error_set(error, EINVAL, "no command given (see csbx --help)");

    int first = optind;
    optind = 0;
    for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
        if (!strcmp(argv[first], commands[i].name))
            return commands[i].run(&options, argc - first, argv + first, error);
    return error_set(error, EINVAL, "unknown command \"%s\" (see csbx --help)", argv[first]);
}

/* Whoever started csbx may have left it a closed standard stream, or its children reaped unseen. */
static void normalise_process(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
    signal(SIGCHLD, SIG_DFL);
}

int main(int argc, char **argv)
{
    struct error error = {0};
    normalise_process();
    int status = dispatch(argc, argv, &error);
    if (status >= 0)
        return status;
    log_error("%s", error.text);
    return error.status ? error.status : 1;
}
