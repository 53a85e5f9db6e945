#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arch/cpu.h"
#include "broker/spawn/userns_remedy.h"
#include "runtime/check/probes.h"
#include "runtime/cli/cli.h"

static const char help[] =
    "Usage: csbx [FLAG...] check\n"
    "\n"
    "Tries out what csbx needs of this host, as this user, and says how to get what is missing. The exit\n"
    "status is 1 if csbx cannot run, and 0 if it can, even with limitations.\n";

static int probe_archive_helper(const struct runtime_options *options, struct error *error)
{
    return cli_archive(options, 2, (char *[]){"rootfs", "--help", NULL}, error);
}

static int run_job(struct runtime_options options, enum fast_path_mode fast_path, struct error *error)
{
    char *words[] = {"do", "--timeout=60s", "--", "/bin/sh", "-c", "x=$(echo 42) && echo >/tmp/x && exit $x",
                     NULL};
    options.sentry.fast_path = fast_path;
    options.sentry.network = NETWORK_AUTO;
    int status = cli_do(&options, ARRAY_SIZE(words) - 1, words, error);
    if (status < 0)
        return status;
    return status == 42 ? 0 : error_set(error, EIO, "a shell's `exit 42` ended with status %d", status);
}

static int probe_fast_path(const struct runtime_options *options, struct error *error)
{
    if (!cpu_has_fast_path())
        return error_set(error, EOPNOTSUPP, "the processor or the kernel offers no " CPU_FAST_PATH_NEEDS_ANY);
    struct runtime_options plain = *options;
    plain.platform = PLATFORM_AUTOMATIC;
    plain.sentry.strict = plain.strace = false;
    return run_job(plain, FAST_PATH_EAGER, error);
}

static int probe_sandbox(const struct runtime_options *options, struct error *error)
{
    return run_job(*options, options->sentry.fast_path, error);
}

static const struct probe {
    const char *name;
    probe_function *run;
    const char *remedy; /* NULL for that of userns_remedy() */
    const char *loss;   /* how csbx gets by without it; NULL if it cannot */
    bool sandboxed;     /* pointless once something indispensable is missing */
} probes[] = {
    {"kernel", probe_mount_calls, .remedy = "use Linux 5.12 or later"},
    {"user namespaces", probe_user_namespaces, .remedy = NULL},
    {"ptrace", probe_ptrace,
     .remedy = "set the sysctl kernel.yama.ptrace_scope to 2 or less; in a container, allow ptrace"},
    {"seccomp filters", probe_seccomp_filters, .remedy = "use a kernel with CONFIG_SECCOMP_FILTER"},
    {"executable memfds", probe_memfd, .remedy = "set the sysctl vm.memfd_noexec to 1 or less"},
    {"seccomp notification", probe_notification,
     .remedy = "use Linux 6.18, or 5.19 or later with commit cce436aafc2a, outside other seccomp listeners",
     .loss = "csbx uses the slower ptrace platform"},
    {"fast wake-ups", probe_fast_wake_up, .remedy = "use Linux 6.6 or later",
     .loss = "an intercepted call takes about twice as long"},
    {"fast path", probe_fast_path,
     .remedy = "have " CPU_FAST_PATH_NEEDS_ALL "; if a job fails here alone, use --fast-path=off",
     .loss = "programs that make many calls are slower", .sandboxed = true},
    {"cgroups", probe_cgroups,
     .remedy = "run as root; with cgroup v2, start csbx by `systemd-run --scope`, with --user unless root",
     .loss = "csbx enforces ceilings itself, less exactly, and refuses limits on cpusets and I/O"},
    {"id ranges", probe_id_ranges,
     .remedy = "install newuidmap (package uidmap), and see --add-subuids and --add-subgids of usermod",
     .loss = "a bundle can map only this user's own id", .sandboxed = true},
    {"nftables and packet sockets", probe_packet_link,
     .remedy = "use a kernel with CONFIG_PACKET, CONFIG_NF_TABLES_NETDEV and CONFIG_NETFILTER_INGRESS",
     .loss = "containers reach the network by the relay link only", .sandboxed = true},
    {"archive helper", probe_archive_helper, .remedy = "install csbx again, with libarchive, nettle and zlib",
     .loss = "`csbx rootfs` and `csbx changes` do not work"},
    {"sandbox", probe_sandbox, .remedy = "see what `csbx --debug do -- true` says", .sandboxed = true},
};

/* Runs in the child, whose findings go to `shared`. */
static _Noreturn void attempt(const struct probe *probe, const struct runtime_options *options,
                              struct error *shared)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(nothing, STDOUT_FILENO) < 0) {
        error_system(shared, errno, "/dev/null");
        _exit(1);
    }
    struct error error = {0};
    int err = probe->run(options, &error);
    *shared = error;
    _exit(!!err);
}

static int run_apart(const struct probe *probe, const struct runtime_options *options, struct error *finding)
{
    struct error *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_system(finding, errno, "mmap");
    int status = 0, err = 0;
    pid_t child = fork();
    if (!child)
        attempt(probe, options, shared);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        err = error_system(finding, errno, "fork");
    else if (WIFSIGNALED(status))
        err = error_set(finding, EINTR, "the trial was killed by signal %d", WTERMSIG(status));
    else if (status && shared->code)
        err = error_set(finding, shared->code, "%s", shared->text);
    else if (status)
        err = error_set(finding, EIO, "the trial ended with status %d", WEXITSTATUS(status));
    munmap(shared, sizeof(*shared));
    return err;
}

int cli_check(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    int err = cli_parse(argc, argv, &(struct cli_syntax){.help = help}, error);
    if (err)
        return MIN(err, 0);

    bool usable = true, limited = false;
    for (const struct probe *probe = probes; probe < probes + ARRAY_SIZE(probes); probe++) {
        AUTO_BUFFER struct buffer text = BUFFER_INIT(PAGE_BYTES);
        struct error finding = {0};
        if (probe->sandboxed && !usable) {
            buffer_printf(&text, "untried  %s\n", probe->name);
        } else if (!run_apart(probe, options, &finding)) {
            buffer_printf(&text, "ok       %s\n", probe->name);
        } else {
            buffer_printf(&text, "%s  %s: %s\n", probe->loss ? "limited" : "missing", probe->name,
                          finding.text);
            if (probe->loss)
                buffer_printf(&text, "         so: %s\n", probe->loss);
            buffer_printf(&text, "         fix: %s\n", probe->remedy ?: userns_remedy(finding.code));
            usable &= !!probe->loss;
            limited = true;
        }
        if (cli_print_buffer(&text, error))
            return -error->code;
    }
    if (!usable)
        return error_set(error, EOPNOTSUPP, "cannot run on this host; mend what is marked as missing");
    return cli_print(limited ? "csbx can run, with limitations.\n" : "csbx can run.\n", error);
}
