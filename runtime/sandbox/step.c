#include "runtime/sandbox/step.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/waiting.h"
#include "protocol/flat_process.h"
#include "runtime/sandbox/sandbox.h"

static size_t count_words(char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

/* Whether one of the `count` variables has the name of `variable`. */
static bool has_variable(char *const *variables, size_t count, const char *variable)
{
    size_t length = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < count; i++)
        if (!strncmp(variables[i], variable, length))
            return true;
    return false;
}

/* The caller frees `out->items`, whose strings are borrowed. */
static int merge_variables(struct oci_strings base, const struct step_request *request,
                           struct oci_strings *out, struct error *error)
{
    static char *const of_user[] = {"HOME=", "USER=", "LOGNAME="};
    static char terminal_type[] = "TERM=xterm";
    size_t count = count_words(request->env);
    if (count > STEP_MAX_VARIABLES)
        return error_set(error, E2BIG, "a step can be given at most %d variables", STEP_MAX_VARIABLES);
    *out = (struct oci_strings){.items = memory_array(base.count + count + 2, sizeof(char *))};
    if (!out->items)
        return error_system(error, ENOMEM, "cannot start a step");
    for (size_t i = 0; i < base.count; i++)
        if (!has_variable(request->env, count, base.items[i]) &&
            !(request->user && has_variable(of_user, ARRAY_SIZE(of_user), base.items[i])))
            out->items[out->count++] = base.items[i];
    for (size_t i = 0; i < count; i++) {
        char *variable = request->env[i];
        if (*variable == '=' || !strchr(variable, '='))
            return error_set(error, EINVAL, "a variable must be NAME=VALUE, not \"%s\"", TEXT_SHOW(variable));
        if (!has_variable(request->env + i + 1, count - i - 1, variable))
            out->items[out->count++] = variable;
    }
    if (request->terminal && !has_variable(out->items, out->count, terminal_type))
        out->items[out->count++] = terminal_type;
    return 0;
}

static int fill_options(const struct step_request *request, struct step_options *options, struct error *error)
{
    /* With the padding, since the sentry gets these bytes. */
    memset(options, 0, sizeof(*options));
    options->timeout = request->timeout;
    options->max_output = request->max_output;
    options->in_home = request->in_home;
    options->outlives_caller = request->outlives_caller;
    options->wants_report = request->wants_report;
    if (request->user &&
        (!*request->user || *request->user == ':' || strlen(request->user) >= STEP_USER_BYTES))
        return error_set(error, EINVAL, "\"%s\" is no user; give a name or a number, and perhaps :GROUP",
                         TEXT_SHOW(request->user));
    snprintf(options->user, sizeof(options->user), "%s", request->user ?: "");
    return 0;
}

/* Returns a flat step, or -errno. */
static int describe(struct oci_process process, const struct step_request *request, struct error *error)
{
    struct step_options options;
    if (fill_options(request, &options, error))
        return -error->code;
    if (request->argv)
        process.args = (struct oci_strings){(char **)request->argv, count_words(request->argv)};
    process.program = NULL;
    if (!process.args.count)
        return error_set(error, EINVAL, "a step needs a command");
    process.terminal = request->terminal;

    char cwd[PATH_MAX];
    const char *given = request->cwd ?: "", *base = *given == '/' || request->in_home ? "" : process.cwd;
    if (snprintf(cwd, sizeof(cwd), "%s%s%s", base, *base && *given ? "/" : "", given) >= (int)sizeof(cwd))
        return error_system(error, ENAMETOOLONG, "the step's working directory");
    process.cwd = cwd;

    struct oci_strings variables = {0};
    int err = merge_variables(process.env, request, &variables, error);
    AUTO_FREE char **owned = variables.items;
    if (err)
        return err;
    process.env = variables;
    int flat = flat_step_write(&options, &process);
    return flat < 0 ? error_system(error, -flat, "cannot pass on the step") : flat;
}

/* Takes the packet that follows a reply. */
static bool receive_detail(int connection, void *data, size_t size, int *fd)
{
    ssize_t length =
        waiting_for_input(connection, CONTROL_TIMEOUT) ? fd_receive(connection, data, size, fd) : 0;
    /* As in control_await(). */
    if (length == -ECONNRESET)
        length = fd_receive(connection, data, size, fd);
    return length == (ssize_t)size;
}

int step_start_with_streams(int connection, const struct oci_process *process,
                            const struct step_request *request, const struct guest_streams *streams,
                            struct step *step, struct error *error)
{
    AUTO_CLOSE int control = connection, flat = describe(*process, request, error);
    struct step_identity identity;
    *step = STEP_INIT;
    if (flat < 0 || control_send_process(control, CONTROL_STEP, flat, streams, error) ||
        control_await(control, CONTROL_TIMEOUT, NULL, error))
        return -error->code;
    if (!receive_detail(control, &identity, sizeof(identity), NULL))
        return error_set(error, ESRCH, "the sandbox has ended");
    step->id = identity.id;
    step->pid = identity.pid;
    step->control = fd_take(&control);
    return 0;
}

/* Input is a socket, so that a write can be kept from raising SIGPIPE. The guest sees a pipe all the same. */
static int open_stream(bool is_input, int *ours, int *theirs)
{
    int ends[2];
    if (is_input ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) : pipe2(ends, O_CLOEXEC))
        return -errno;
    *ours = ends[0];
    *theirs = ends[1];
    return (int)errno_result(fcntl(*ours, F_SETFL, O_NONBLOCK));
}

static int open_streams(const struct step_request *request, struct step *ours, struct guest_streams *theirs,
                        struct error *error)
{
    int err = open_stream(true, &ours->input, &theirs->stdio[STDIN_FILENO])
                  ?: open_stream(false, &ours->output, &theirs->stdio[STDOUT_FILENO]);
    if (!request->has_input)
        fd_close(&ours->input);
    int *errors = &theirs->stdio[STDERR_FILENO];
    if (!err && !request->merges_errors)
        err = open_stream(false, &ours->errors, errors);
    else if (!err && (*errors = fcntl(theirs->stdio[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0)) < 0)
        err = -errno;
    return err ? error_system(error, -err, "cannot make the step's streams") : 0;
}

static int open_terminal(const struct step_request *request, struct step *ours, struct guest_streams *theirs,
                         struct error *error)
{
    struct console console;
    const struct oci_process size = {.console_height = request->rows, .console_width = request->columns};
    if (console_open(&console, &size, false, error))
        return -error->code;
    theirs->terminal = console.slave;
    ours->output = console.master;
    ours->input = fcntl(console.master, F_DUPFD_CLOEXEC, 0);
    return ours->input < 0 ? error_system(error, errno, "cannot make the step's terminal") : 0;
}

static void close_guest_streams(struct guest_streams *streams)
{
    fd_close(&streams->terminal);
    for (size_t i = 0; i < ARRAY_SIZE(streams->stdio); i++)
        fd_close(&streams->stdio[i]);
}

int step_start(struct sandbox *sandbox, const struct step_request *request, struct step *step,
               struct error *error)
{
    *step = STEP_INIT;
    if (sandbox->container.record.paused && container_status(&sandbox->container) == CONTAINER_PAUSED)
        return error_set(error, EBUSY, "sandbox %s is paused; resume it first", sandbox->name);
    AUTO_CLOSE int connection = sandbox_connect(sandbox, error);
    if (connection < 0)
        return connection;

    struct step_request capped = *request;
    uint64_t ceiling = sandbox->settings.ceilings.output;
    if (ceiling)
        capped.max_output = MIN(request->max_output ?: ceiling, ceiling);
    struct oci_process process = sandbox->container.config->process;
    if (request->user)
        process.group_count = 0;

    CLEANUP(step_close) struct step ours = STEP_INIT;
    CLEANUP(close_guest_streams) struct guest_streams theirs = {-1, .stdio = {-1, -1, -1}};
    if ((request->terminal ? open_terminal : open_streams)(request, &ours, &theirs, error) ||
        step_start_with_streams(fd_take(&connection), &process, &capped, &theirs, step, error))
        return -error->code;
    step->input = fd_take(&ours.input);
    step->output = fd_take(&ours.output);
    step->errors = fd_take(&ours.errors);
    return 0;
}

/* A pty's master reports the end as EIO. */
ssize_t step_read(int fd, void *data, size_t size)
{
    ssize_t length = errno_result(TEMP_FAILURE_RETRY(read(fd, data, size)));
    return length == -EIO ? 0 : length;
}

ssize_t step_write(const struct step *step, const void *data, size_t size)
{
    ssize_t length = errno_result(send(step->input, data, size, MSG_NOSIGNAL));
    if (length == -ENOTSOCK)
        length = errno_result(write(step->input, data, size));
    return length == -EIO || length == -ECONNRESET || length == -EBADF ? -EPIPE : length;
}

int step_signal(const struct step *step, int signal, enum step_target target, struct error *error)
{
    if (signal <= 0 || signal >= NSIG)
        return error_set(error, EINVAL, "there is no signal %d", signal);
    struct control_request request = {.type = target == STEP_ALL ? CONTROL_STEP_SIGNAL : CONTROL_EXEC_SIGNAL,
                                      .number = signal};
    return control_send(step->control, request, -1, error);
}

int step_resize(const struct step *step, unsigned short rows, unsigned short columns, struct error *error)
{
    if (ioctl(step->output, TIOCSWINSZ, &(struct winsize){.ws_row = rows, .ws_col = columns}))
        return error_set(error, ENOTTY, "the step has no terminal");
    return control_send(step->control, (struct control_request){.type = CONTROL_EXEC_RESIZED}, -1, error);
}

int step_wait(struct step *step, int64_t timeout, struct step_result *result, struct error *error)
{
    if (!waiting_for_input(step->control, timeout))
        return error_set(error, ETIMEDOUT, "the step is still running");
    /* A broker that has gone has taken its guests along. */
    if (control_await(step->control, 0, NULL, &(struct error){0}) ||
        !receive_detail(step->control, result, sizeof(*result), &step->report))
        *result = (struct step_result){STEP_SANDBOX_ENDED, EXIT_KILLED, SIGKILL,
                                       .message = STEP_SANDBOX_ENDED_TEXT};
    return 0;
}

void step_close(struct step *step)
{
    fd_close(&step->control);
    fd_close(&step->input);
    fd_close(&step->output);
    fd_close(&step->errors);
    fd_close(&step->report);
}
