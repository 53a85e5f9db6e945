#include "api/mcp/calls.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "api/mcp/session.h"
#include "api/mcp/tools.h"
#include "base/fd.h"
#include "base/memory.h"
#include "protocol/output_drain.h"

static tool_function *const tool_functions[TOOL_COUNT] = {
    [TOOL_RUN] = tool_run,
    [TOOL_READ_OUTPUT] = tool_read_output,
    [TOOL_STOP_COMMAND] = tool_stop_command,
    [TOOL_READ_FILE] = tool_read_file,
    [TOOL_WRITE_FILE] = tool_write_file,
    [TOOL_EDIT_FILE] = tool_edit_file,
    [TOOL_LIST_FILES] = tool_list_files,
    [TOOL_SNAPSHOT] = tool_snapshot,
    [TOOL_ROLLBACK] = tool_rollback,
    [TOOL_CHANGES] = tool_changes,
};

static pthread_mutex_t output_lock = PTHREAD_MUTEX_INITIALIZER;

/* This guards the list, and each call's `has_had_turn` and `request.id`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct list calls = LIST_INIT(calls); /* the oldest first */

/* Sends nothing for a call that is cancelled. `call` may be NULL. */
static void send_line(const struct call *call, const struct buffer *line)
{
    int64_t deadline = TIME_NEVER;
    pthread_mutex_lock(&output_lock);
    /* The client may have made its pipe non-blocking, which drain_write() allows for. */
    if (!line->failed && !(call && call->cancelled) &&
        drain_write(STDOUT_FILENO, line->data, line->size, &deadline))
        session_exit(0);
    pthread_mutex_unlock(&output_lock);
}

void client_send(const struct buffer *line)
{
    send_line(NULL, line);
}

void client_send_error(const struct token *id, enum rpc_error code, const char *message)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(REPLY_MAX_BYTES);
    reply_error(&line, id, code, message, NULL);
    client_send(&line);
}

struct call *call_create(void)
{
    struct call *call = memory_alloc(sizeof(*call));
    if (!call)
        return NULL;
    call->sandbox = SANDBOX_INIT;
    call->result.text = BUFFER_INIT(REPLY_MAX_BYTES);
    call->cancellation = -1;
    list_init(&call->link);
    return call;
}

void call_free(struct call *call)
{
    pthread_mutex_lock(&lock);
    list_remove(&call->link);
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
    request_free(&call->request);
    sandbox_close(&call->sandbox);
    buffer_free(&call->result.text);
    fd_close(&call->cancellation);
    memory_free(call);
}

static const struct call *next_in_turn(void)
{
    list_for_each (call, &calls, struct call, link)
        if (!call->has_had_turn)
            return call;
    return NULL;
}

static void await_turn(const struct call *call)
{
    pthread_mutex_lock(&lock);
    while (next_in_turn() != call && !call->cancelled)
        pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
}

void call_end_turn(struct call *call)
{
    pthread_mutex_lock(&lock);
    call->has_had_turn = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

bool call_is_cancelled(const struct call *call)
{
    return call->cancelled;
}

static void report_progress(struct call *call, uint64_t seconds)
{
    if (call->request.progress_token.kind == JSON_NULL || seconds <= call->seconds_reported)
        return;
    call->seconds_reported = seconds;
    char message[64];
    snprintf(message, sizeof(message), "running for %" PRIu64 " s", seconds);
    AUTO_BUFFER struct buffer line = BUFFER_INIT(REPLY_MAX_BYTES);
    reply_progress(&line, &call->request, seconds, message);
    send_line(call, &line);
}

bool call_await(struct call *call, int fd, int64_t timeout)
{
    int64_t now = clock_now(), deadline = time_add(now, timeout);
    do {
        int64_t elapsed = now - call->began;
        report_progress(call, (uint64_t)(elapsed / SECOND));
        struct timespec limit = time_to_timespec(MIN(deadline - now, SECOND - elapsed % SECOND));
        struct pollfd sources[] = {{fd, POLLIN, 0}, {call->cancellation, POLLIN, 0}};
        if (ppoll(sources, ARRAY_SIZE(sources), &limit, NULL) > 0)
            return !call->cancelled;
    } while ((now = clock_now()) < deadline);
    return false;
}

void call_add_note(struct call *call, const char *format, ...)
{
    struct buffer *text = &call->result.text;
    char note[8 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof(note), format, arguments);
    va_end(arguments);
    buffer_printf(text, "%s[%s]", text->size && text->data[text->size - 1] != '\n' ? "\n" : "", note);
}

static int run_tool(struct call *call, struct error *error)
{
    struct sandbox *sandbox = &call->sandbox;
    if (call->request.error.code)
        return error_set(error, EINVAL, "Invalid arguments: %s", call->request.error.text);
    if (sandbox_open(sandbox, &session.launch.place, session.name, error))
        return error_prefix(error, "The sandbox is gone, and only the user can restart this server");
    if (container_status(&sandbox->container) == CONTAINER_PAUSED)
        return error_set(error, EBUSY, "The user has paused the sandbox. Ask them to run: csbx resume %s",
                         session.name);
    int err = tool_functions[call->request.tool](call, error);
    if (!err || container_status(&sandbox->container) != CONTAINER_STOPPED)
        return err;
    struct sandbox_description description;
    sandbox_describe(sandbox, &description);
    return error_set(error, ESRCH, "The sandbox has stopped (%s), and only the user can restart this server.",
                     *description.message ? description.message : description.reason);
}

static void answer(struct call *call)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(REPLY_MAX_BYTES);
    reply_tool_result(&line, &call->request, &call->result);
    if (line.failed) {
        buffer_truncate(&line, 0);
        reply_error(&line, &call->request.id, RPC_INTERNAL_ERROR, "out of memory", NULL);
    }
    /* The client may use the id again as soon as it has the reply. */
    pthread_mutex_lock(&lock);
    call->request.id.kind = JSON_NULL;
    pthread_mutex_unlock(&lock);
    send_line(call, &line);
}

static void *run_call(void *argument)
{
    struct call *call = argument;
    struct error error = {0};
    await_turn(call);
    if (!call->cancelled && run_tool(call, &error)) {
        buffer_truncate(&call->result.text, 0);
        buffer_printf(&call->result.text, "%s", error.text);
        call->result.image_type = NULL;
        call->result.is_error = true;
    }
    call_end_turn(call);
    answer(call);
    call_free(call);
    return NULL;
}

/* Returns why the call cannot be taken, or NULL. */
static const char *enter(struct call *call, enum rpc_error *code)
{
    size_t count = 0;
    bool is_repeated = false;
    pthread_mutex_lock(&lock);
    list_for_each (other, &calls, struct call, link) {
        count++;
        is_repeated |= !other->cancelled && token_equal(&other->request.id, &call->request.id);
    }
    if (!is_repeated && count < CALLS_MAX)
        list_append(&calls, &call->link);
    pthread_mutex_unlock(&lock);
    *code = is_repeated ? RPC_INVALID_REQUEST : RPC_INTERNAL_ERROR;
    if (is_repeated)
        return "id: a request with this id is still under way";
    return count < CALLS_MAX ? NULL : "too many calls are under way; wait for one to finish, and try again";
}

void call_start(struct call *call)
{
    enum rpc_error code;
    pthread_t thread;
    call->began = clock_now();
    call->cancellation = eventfd(0, EFD_CLOEXEC);
    const char *refusal = enter(call, &code);
    if (!refusal && call->cancellation >= 0 && !pthread_create(&thread, NULL, run_call, call)) {
        pthread_detach(thread);
        return;
    }
    client_send_error(&call->request.id, code, refusal ?: "the server is out of threads or descriptors");
    call_free(call);
}

void calls_cancel(const struct token *id)
{
    pthread_mutex_lock(&lock);
    list_for_each (call, &calls, struct call, link) {
        if (!token_equal(&call->request.id, id))
            continue;
        call->cancelled = true;
        eventfd_write(call->cancellation, 1);
    }
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void calls_await_all(int64_t timeout)
{
    pthread_mutex_lock(&lock);
    while (next_in_turn())
        pthread_cond_wait(&changed, &lock);
    struct timespec deadline = time_to_timespec(clock_now() + timeout);
    while (!list_empty(&calls) && !pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline))
        continue;
    pthread_mutex_unlock(&lock);
}
