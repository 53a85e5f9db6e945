#include "runtime/container/hooks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/waiting.h"
#include "oci/json.h"
#include "protocol/control.h"
#include "protocol/exec_status.h"
#include "protocol/exit_status.h"
#include "runtime/io/streams.h"

/* How much of the end of its output goes into the message about a hook that has failed. */
#define QUOTED_BYTES 600
/* What a hook in the sandbox may write. It takes csbx's memory, which no limit of the container's covers. */
#define MAX_GUEST_OUTPUT (16 * MIB)

/* One run of one hook. Its input and output are files in memory, so it never waits for csbx. */
struct hook_run {
    const struct hook_state *state;
    const struct oci_hook *hook;
    enum oci_hook_stage stage;
    int connection; /* to the broker, or -1 on the host */
    int input, output;
    struct oci_strings args;
    int64_t timeout;
};

void hooks_write_state(struct json_writer *writer, const struct hook_state *state)
{
    json_put_string(writer, "ociVersion", OCI_VERSION);
    json_put_string(writer, "id", state->id);
    json_put_signed(writer, "pid", state->status == CONTAINER_STOPPED ? 0 : state->pid);
    json_put_string(writer, "status", container_status_name(state->status));
    json_put_string(writer, "bundle", state->config->bundle);
    const struct oci_pairs *annotations = &state->config->annotations;
    if (!annotations->count)
        return;
    json_open_object(writer, "annotations");
    for (size_t i = 0; i < annotations->count; i++)
        json_put_string(writer, annotations->items[i].key, annotations->items[i].value);
    json_close_object(writer);
}

static int open_input(const struct hook_state *state)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(GIB);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_object(&writer, NULL);
    hooks_write_state(&writer, state);
    json_close_object(&writer);
    int err = json_writer_finish(&writer);
    AUTO_CLOSE int fd = memfd_create("state", MFD_CLOEXEC);
    if (!err)
        err = fd < 0 ? -errno : fd_write_all(fd, text.data, text.size);
    if (!err)
        err = (int)errno_result(lseek(fd, 0, SEEK_SET));
    return err ? err : fd_take(&fd);
}

static int timed_out(const struct hook_run *run, struct error *error)
{
    return error_set(error, ETIMEDOUT, "hook ran past specified timeout of %us", run->hook->timeout);
}

static _Noreturn void become_hook(const struct hook_run *run)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* In the broker the standard descriptors' numbers are free, and these files may have got them. */
    int input = fcntl(run->input, F_DUPFD, STDERR_FILENO + 1);
    int output = fcntl(run->output, F_DUPFD, STDERR_FILENO + 1);
    bool ready = dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
                 dup2(output, STDERR_FILENO) >= 0 && !close_range(STDERR_FILENO + 1, ~0U, 0);
    if (ready && run->stage == OCI_HOOK_CREATE_CONTAINER) {
        umask(022);
        ready = !chdir(run->state->config->root);
    }
    if (ready)
        execve(run->hook->path, run->args.items, run->hook->env.count ? run->hook->env.items : environ);
    struct error error;
    error_system(&error, errno, "cannot be run");
    fd_write_all(STDERR_FILENO, error.text, strlen(error.text));
    _exit(exec_status_for(error.code));
}

/* These two return the hook's exit status, or -errno. */
static int run_on_host(const struct hook_run *run, struct error *error)
{
    pid_t pid = fork();
    if (pid < 0)
        return error_system(error, errno, "fork");
    if (!pid)
        become_hook(run);
    AUTO_CLOSE int process = pidfd_open(pid, 0);
    int err = process < 0 ? error_system(error, errno, "pidfd_open") : 0;
    if (!err && !waiting_for_input(process, run->timeout))
        err = timed_out(run, error);
    if (err)
        kill(pid, SIGKILL);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
    return err ? err : exit_status_of(status);
}

static int run_in_sandbox(const struct hook_run *run, struct error *error)
{
    struct oci_process process = run->state->config->process;
    process.terminal = false;
    process.program = run->hook->path;
    process.args = run->args;
    if (run->hook->env.count)
        process.env = run->hook->env;

    if (ftruncate(run->output, MAX_GUEST_OUTPUT) || fcntl(run->output, F_ADD_SEALS, F_SEAL_GROW))
        return error_system(error, errno, "cannot make its streams");
    struct streams streams = {0};
    struct guest_streams given = {.terminal = -1};
    streams_add_standard(&streams, (int[]){run->input, run->output, run->output}, given.stdio);
    int status = 0, err = streams_result(&streams, error);
    if (!err)
        err = control_exec(run->connection, &process, &given, error);
    if (!err)
        err = streams_fork_relay(&streams, error);
    streams_close(&streams);
    if (!err)
        err = control_await(run->connection, run->timeout, &status, error);
    streams_finish_relay(&streams, STREAMS_GRACE);
    if (!err && ftruncate(run->output, lseek(run->output, 0, SEEK_CUR)))
        err = error_system(error, errno, "cannot read its output");
    if (err == -ETIMEDOUT)
        return timed_out(run, error);
    return err ? err : status;
}

static int explain_exit(const struct hook_run *run, int status, struct error *error)
{
    char output[QUOTED_BYTES];
    off_t size = lseek(run->output, 0, SEEK_END);
    ssize_t length = pread(run->output, output, sizeof(output), MAX(size - QUOTED_BYTES, 0));
    while (length > 0 && output[length - 1] == '\n')
        length--;
    for (ssize_t i = 0; i < length; i++)
        if (output[i] == '\n')
            output[i] = ' ';
    return error_set(error, ECANCELED, "exit status %d%s%.*s", status, length > 0 ? ": " : "",
                     (int)MAX(length, 0), output);
}

static int run_one(struct hook_run run, struct error *error)
{
    AUTO_CLOSE int input = open_input(run.state);
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (input < 0 || output < 0)
        return error_system(error, input < 0 ? -input : errno, "cannot make its streams");
    char *path_alone[] = {run.hook->path, NULL};
    run.input = input;
    run.output = output;
    run.args = run.hook->args.count ? run.hook->args : (struct oci_strings){path_alone, 1};
    run.timeout = run.hook->timeout ? run.hook->timeout * SECOND : TIME_NEVER;
    int status = run.connection < 0 ? run_on_host(&run, error) : run_in_sandbox(&run, error);
    return status > 0 ? explain_exit(&run, status, error) : status;
}

static int run_stage(const struct hook_state *state, enum oci_hook_stage stage, int connection,
                     struct error *error)
{
    const struct oci_hooks *hooks = &state->config->hooks[stage];
    for (size_t i = 0; i < hooks->count; i++) {
        struct error failure;
        if (!run_one((struct hook_run){state, &hooks->items[i], stage, .connection = connection}, &failure))
            continue;
        error_prefix(&failure, "error running hook #%zu: hooks.%s: %s", i, oci_hook_stage_name(stage),
                     hooks->items[i].path);
        if (stage < OCI_HOOK_POSTSTART)
            return error_set(error, ECANCELED, "%s", failure.text);
        log_warning("%s", failure.text);
    }
    return 0;
}

int hooks_run(const struct hook_state *state, enum oci_hook_stage stage, struct error *error)
{
    return run_stage(state, stage, -1, error);
}

int hooks_run_inside(const struct hook_state *state, int connection, struct error *error)
{
    struct hook_state inside = *state;
    inside.pid = 1;
    return run_stage(&inside, OCI_HOOK_START_CONTAINER, connection, error);
}
