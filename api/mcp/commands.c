/*
 * The tools for commands. A command is a step, with a thread that keeps its output flowing into an excerpt.
 * It is shared by that thread, the calls that wait for it and, if it runs in the background, the table.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>

#include "api/mcp/excerpt.h"
#include "api/mcp/tools.h"
#include "base/fd.h"
#include "base/memory.h"
#include "policy/quantity.h"

#define MAX_BACKGROUND 64
#define STOP_TIMEOUT (30 * SECOND)

struct command {
    unsigned references;
    uint64_t id; /* 0 unless it runs in the background */
    uint64_t timeout;
    struct step step;
    int end; /* an eventfd, readable once `ended` is set */
    struct excerpt unread;
    bool ended, end_was_read;
    struct step_result result;
};

/* This guards the table, and what changes in a command. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct command *background[MAX_BACKGROUND];
static uint64_t last_id;

static void put_command(struct command **variable)
{
    struct command *command = *variable;
    pthread_mutex_lock(&lock);
    bool is_last = command && !--command->references;
    pthread_mutex_unlock(&lock);
    if (!is_last)
        return;
    step_close(&command->step);
    fd_close(&command->end);
    excerpt_free(&command->unread);
    memory_free(command);
}
#define AUTO_COMMAND CLEANUP(put_command)

/* The output ends when the step does. */
static void *follow(void *argument)
{
    AUTO_COMMAND struct command *command = argument;
    char chunk[64 * KIB];
    for (ssize_t size = -EAGAIN; size > 0 || size == -EAGAIN;) {
        poll(&(struct pollfd){command->step.output, POLLIN, 0}, 1, -1);
        size = step_read(command->step.output, chunk, sizeof(chunk));
        pthread_mutex_lock(&lock);
        excerpt_add(&command->unread, chunk, (size_t)MAX(size, 0));
        pthread_mutex_unlock(&lock);
    }
    while (step_wait(&command->step, TIME_NEVER, &command->result, &(struct error){0}))
        continue;
    pthread_mutex_lock(&lock);
    command->ended = true;
    pthread_mutex_unlock(&lock);
    eventfd_write(command->end, 1);
    return NULL;
}

static int start_shell(struct call *call, struct command *command, struct error *error)
{
    const struct arguments *arguments = &call->request.arguments;
    char *words[] = {"bash", "-c", "--", (char *)arguments->command, NULL};
    struct step_request request = {words, .cwd = arguments->cwd, .merges_errors = true,
                                   .timeout = command->timeout};
    int err = step_start(&call->sandbox, &request, &command->step, error);
    if (err && err != -E2BIG && error->status) {
        words[0] = "sh";
        err = step_start(&call->sandbox, &request, &command->step, error);
    }
    if (err == -E2BIG)
        return error_set(error, E2BIG,
                         "The command is too long. Put it in a file with write_file, and run that.");
    return err ? error_prefix(error, "The command did not start") : 0;
}

static int start(struct call *call, struct command **out, struct error *error)
{
    const struct arguments *arguments = &call->request.arguments;
    struct command *command = *out = memory_alloc(sizeof(*command));
    if (!command)
        return error_system(error, ENOMEM, "The command did not start");
    command->references = 1;
    command->timeout = arguments->timeout ?: arguments->background ? 0 : RUN_DEFAULT_SECONDS * SECOND;
    command->step = STEP_INIT;
    command->unread = excerpt_make(call->sandbox.settings.ceilings.truncate_output ?: EXCERPT_OUTPUT_BYTES);
    command->end = eventfd(0, EFD_CLOEXEC);
    if (command->end < 0)
        return error_system(error, errno, "The command did not start");
    if (start_shell(call, command, error))
        return -error->code;
    pthread_t thread;
    command->references++;
    int code = pthread_create(&thread, NULL, follow, command);
    if (!code)
        return -pthread_detach(thread);
    command->references--;
    return error_system(error, code, "The command was killed, since the server cannot follow it");
}

static void kill_command(const struct command *command)
{
    step_signal(&command->step, SIGKILL, STEP_ALL, &(struct error){0});
}

static void add_ending(struct call *call, const struct command *command)
{
    const struct step_result *result = &command->result;
    if (result->reason == STEP_TIMED_OUT)
        call_add_note(
            call, "timed out after %s, and was killed; give a larger timeout, or run it in the background",
            quantity_format(QUANTITY_DURATION, command->timeout).text);
    else if (result->reason == STEP_SANDBOX_ENDED)
        call_add_note(call, "the sandbox has ended, and only the user can restart this server");
    else if (*result->message)
        call_add_note(call, "%s. " ONLY_THE_USER, result->message);
    if (result->reason == STEP_SIGNALLED)
        call_add_note(call, "exit status %d: killed by SIG%s", result->status,
                      sigabbrev_np(result->signal) ?: "RT");
    else
        call_add_note(call, "exit status %d", result->status);
}

/* The last line is always the server's, so no output can pass for the status. */
static void add_output(struct call *call, struct command *command)
{
    pthread_mutex_lock(&lock);
    excerpt_take(&command->unread, "to see all, send the output to a file", &call->result.text);
    bool ended = command->end_was_read = command->ended;
    pthread_mutex_unlock(&lock);
    if (ended)
        add_ending(call, command);
    else
        call_add_note(call, "command %" PRIu64 " is still running", command->id);
}

/* The lower, the sooner it makes way. */
static uint64_t worth(const struct command *command)
{
    if (!command)
        return 0;
    return !command->ended ? UINT64_MAX : command->id + (command->end_was_read ? 0 : last_id);
}

/* Returns NULL if all are running. Only the call whose turn it is changes the table. */
static struct command **find_place(void)
{
    struct command **place = background;
    pthread_mutex_lock(&lock);
    for (size_t i = 1; i < MAX_BACKGROUND; i++)
        if (worth(background[i]) < worth(*place))
            place = &background[i];
    bool is_full = worth(*place) == UINT64_MAX;
    pthread_mutex_unlock(&lock);
    return is_full ? NULL : place;
}

static int run_in_background(struct call *call, struct error *error)
{
    struct command **place = find_place();
    if (!place)
        return error_set(error, EAGAIN,
                         "%d commands are running in the background. End one with stop_command.",
                         MAX_BACKGROUND);
    AUTO_COMMAND struct command *command = NULL;
    if (start(call, &command, error))
        return -error->code;
    if (call_is_cancelled(call))
        kill_command(command);
    command->id = ++last_id;
    buffer_printf(&call->result.text,
                  "Started in the background with id %" PRIu64 ". Use read_output or stop_command.",
                  command->id);
    struct command *replaced = *place;
    *place = command;
    command = replaced;
    return 0;
}

int tool_run(struct call *call, struct error *error)
{
    if (call->request.arguments.background)
        return run_in_background(call, error);
    AUTO_COMMAND struct command *command = NULL;
    if (start(call, &command, error))
        return -error->code;
    call_end_turn(call);
    if (!call_await(call, command->end, TIME_NEVER)) {
        kill_command(command);
        return 0;
    }
    add_output(call, command);
    call->result.is_error = command->result.status;
    return 0;
}

/* Returns a reference, or NULL. */
static struct command *find_command(const struct call *call, struct error *error)
{
    uint64_t id = call->request.arguments.id;
    AUTO_BUFFER struct buffer known = BUFFER_INIT(KIB);
    for (size_t i = 0; i < MAX_BACKGROUND; i++) {
        struct command *command = background[i];
        if (command && command->id == id) {
            pthread_mutex_lock(&lock);
            command->references++;
            pthread_mutex_unlock(&lock);
            return command;
        }
        if (command)
            buffer_printf(&known, "%s%" PRIu64, known.size ? ", " : "", command->id);
    }
    error_set(error, ENOENT, "There is no background command %" PRIu64 ". %s%s.", id,
              known.size ? "The ids are " : "Use run with background to start one", buffer_text(&known));
    return NULL;
}

static int await_command(struct call *call, bool kills, int64_t timeout, struct error *error)
{
    AUTO_COMMAND struct command *command = find_command(call, error);
    if (!command)
        return -error->code;
    if (kills)
        kill_command(command);
    call_end_turn(call);
    call_await(call, command->end, timeout);
    /* A cancelled call gets no reply, so it must leave the output for the next. */
    if (!call_is_cancelled(call))
        add_output(call, command);
    return 0;
}

int tool_read_output(struct call *call, struct error *error)
{
    return await_command(call, false, (int64_t)call->request.arguments.wait, error);
}

int tool_stop_command(struct call *call, struct error *error)
{
    return await_command(call, true, STOP_TIMEOUT, error);
}
