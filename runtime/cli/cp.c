#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "runtime/cli/cli.h"
#include "runtime/sandbox/copy.h"
#include "runtime/sandbox/sandbox.h"

static const char help[] =
    "Usage: csbx [FLAG...] cp [OPTION...] NAME:SOURCE DESTINATION|-\n"
    "       csbx [FLAG...] cp [OPTION...] SOURCE|- NAME:DESTINATION\n"
    "\n"
    "Copies a file or a tree out of a sandbox that `csbx up` made, or into it.\n"
    "If DESTINATION is a folder, the copy goes into it; with SOURCE/. what is in SOURCE does.\n"
    "- is a tar archive, on standard output or standard input.\n"
    "\n"
    "  -L, --follow-link         if SOURCE is a symbolic link, copy what it leads to\n"
    "  -u, --user USER[:GROUP]   act as that user in the sandbox (default: the sandbox's)\n";

/* Where the path starts in NAME:PATH, or NULL for a host's path. As for scp, "./a:b" is a host's. */
static const char *find_guest_path(const char *operand)
{
    const char *end = operand + strcspn(operand, "/:");
    return *end == ':' && end != operand && *operand != '.' ? end + 1 : NULL;
}

static void warn(const char *line, void *unused)
{
    log_warning("%s", line);
}

/* A signal that would end the process is held back until the file that is not whole has been removed. */
static int copy_to_host(struct sandbox *sandbox, struct copy_request *request, struct error *error)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t held, before;
    sigemptyset(&held);
    for (size_t i = 0; i < ARRAY_SIZE(ending); i++) {
        struct sigaction action;
        if (!sigaction(ending[i], NULL, &action) && action.sa_handler == SIG_DFL)
            sigaddset(&held, ending[i]);
    }
    signal(SIGXFSZ, SIG_IGN);
    AUTO_CLOSE int signals = request->interrupt = signalfd(-1, &held, SFD_CLOEXEC);
    if (signals < 0 || sigprocmask(SIG_BLOCK, &held, &before))
        return error_system(error, errno, "signalfd");
    int err = sandbox_copy_out(sandbox, request, error);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return err;
}

static int copy(const struct runtime_options *options, const char *guest, bool outward,
                struct copy_request *request, struct error *error)
{
    char name[PATH_MAX];
    struct sandbox_place place;
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(guest, ":"), guest);
    int err =
        sandbox_place_find(&place, options->state_root, error) ?: sandbox_open(&sandbox, &place, name, error);
    if (err)
        return err;
    if (!outward)
        err = sandbox_copy_in(&sandbox, request, error);
    else
        err = request->host_path ? copy_to_host(&sandbox, request, error)
                                 : sandbox_copy_out(&sandbox, request, error);
    return err;
}

int cli_cp(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    struct copy_request request = {.interrupt = -1, .left_out = warn};
    const struct cli_flag flags[] = {
        {"follow-link", 'L', .given = &request.follow},
        {"user", 'u', .value = &request.user},
        {0},
    };
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 2, .maximum = 2}, error);
    if (err)
        return MIN(err, 0);
    const char *from = argv[optind], *to = argv[optind + 1];
    bool outward = find_guest_path(from);
    if (outward && find_guest_path(to))
        return error_set(error, EINVAL,
                         "cp: both paths name a sandbox; write ./ before a host's path that has a colon, or "
                         "join two copies: csbx cp A:PATH - | csbx cp - B:FOLDER");
    if (!outward && !find_guest_path(to))
        return error_set(error, EINVAL, "cp: neither path names a sandbox; write one as NAME:PATH");

    const char *guest = outward ? from : to, *host = outward ? to : from;
    request.guest_path = find_guest_path(guest);
    request.host_path = strcmp(host, "-") != 0 ? host : NULL;
    request.stream = outward ? STDOUT_FILENO : STDIN_FILENO;
    if (!*request.guest_path || !*host)
        return error_set(error, EINVAL, "cp: a path is empty; write . for the working folder");
    if (!request.host_path && isatty(request.stream))
        return error_set(error, EINVAL, "cp: - is a tar archive, and standard %s is a terminal; redirect it",
                         outward ? "output" : "input");
    return copy(options, guest, outward, &request, error);
}
