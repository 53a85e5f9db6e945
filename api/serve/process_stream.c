/* A process's events, on their way from its step to the clients that are attached. */
#include <ctype.h>
#include <errno.h>
#include <nettle/base64.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "api/serve/connect.h"
#include "api/serve/process.h"
#include "base/fd.h"
#include "base/memory.h"
#include "base/waiting.h"

#define READ_BYTES (32 * KIB)
/* Above this the step's output is left unread. The rest of the queue is for what remains after the step's
 * end. */
#define QUEUE_FULL_BYTES (256 * KIB)
#define MAX_QUEUE_BYTES (8 * MIB)
#define LAGGING_TIMEOUT (10 * SECOND)
/* For the end of file that follows a step's end. */
#define DRAIN_TIMEOUT (5 * SECOND)

/* All but `process` and `wakeup` is under the process's lock. */
struct subscriber {
    struct process *process;
    int wakeup; /* an eventfd */
    struct list node;
    struct buffer queue; /* of whole messages */
    int result;          /* 0 while there is more to come, and then STREAM_END or -errno */
    struct error error;
};

static void finish(struct subscriber *subscriber, int result)
{
    subscriber->result = result;
    list_remove(&subscriber->node);
    eventfd_write(subscriber->wakeup, 1);
}

static void drop(struct subscriber *subscriber)
{
    finish(subscriber,
           error_set(&subscriber->error, EOVERFLOW, "this client did not read the output in time"));
}

static void enqueue(struct subscriber *subscriber, const struct buffer *message)
{
    if (!subscriber->queue.size)
        eventfd_write(subscriber->wakeup, 1);
    buffer_append(&subscriber->queue, message->data, message->size);
    if (message->failed || subscriber->queue.failed)
        drop(subscriber);
}

static int produce(struct request *request, struct buffer *out)
{
    struct subscriber *subscriber = request->state;
    struct process *process = subscriber->process;
    pthread_mutex_lock(&process->lock);
    eventfd_read(subscriber->wakeup, &(eventfd_t){0});
    if (subscriber->queue.size)
        buffer_append(out, subscriber->queue.data, subscriber->queue.size);
    buffer_truncate(&subscriber->queue, 0);
    int result = subscriber->result;
    if (result < 0)
        request->error = subscriber->error;
    pthread_cond_broadcast(&process->changed);
    pthread_mutex_unlock(&process->lock);
    return result;
}

static void detach(void *state)
{
    struct subscriber *subscriber = state;
    AUTO_PROCESS struct process *process = subscriber->process;
    pthread_mutex_lock(&process->lock);
    list_remove(&subscriber->node);
    pthread_cond_broadcast(&process->changed);
    pthread_mutex_unlock(&process->lock);
    fd_close(&subscriber->wakeup);
    buffer_free(&subscriber->queue);
    memory_free(subscriber);
}

static struct json_writer *open_event(struct connect_message *message, struct buffer *out, const char *kind)
{
    struct json_writer *writer = connect_open_message(message, out);
    json_open_object(writer, "event");
    json_open_object(writer, kind);
    return writer;
}

static void close_event(struct connect_message *message)
{
    json_close_object(&message->writer);
    json_close_object(&message->writer);
    connect_close_message(message, 0);
}

int process_attach(struct process *process, struct request *request)
{
    struct subscriber *subscriber = memory_alloc(sizeof(*subscriber));
    if (!subscriber)
        return error_set(&request->error, ENOMEM, "out of memory");
    process_hold(process);
    subscriber->process = process;
    subscriber->queue = BUFFER_INIT(MAX_QUEUE_BYTES);
    list_init(&subscriber->node);
    request->state = subscriber;
    request->release = detach;
    subscriber->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (subscriber->wakeup < 0)
        return error_system(&request->error, errno, "eventfd");

    struct connect_message message;
    json_put_signed(open_event(&message, &subscriber->queue, "start"), "pid", process->step.pid);
    close_event(&message);
    pthread_mutex_lock(&process->lock);
    bool has_ended = process->has_ended;
    if (!has_ended)
        list_append(&process->subscribers, &subscriber->node);
    pthread_mutex_unlock(&process->lock);
    if (has_ended)
        return error_set(&request->error, ENOENT, "process with pid %d not found", process->step.pid);
    return connect_reply_stream(request, subscriber->wakeup, produce, "{\"event\":{\"keepalive\":{}}}");
}

static void wait_for_change(struct process *process, int64_t deadline)
{
    struct timespec until = time_to_timespec(deadline);
    pthread_cond_clockwait(&process->changed, &process->lock, CLOCK_MONOTONIC, &until);
}

static void wait_for_room(struct process *process)
{
    for (int64_t start = clock_now();; wait_for_change(process, clock_now() + SECOND / 4)) {
        size_t full = 0, waiting = 0;
        list_for_each (subscriber, &process->subscribers, struct subscriber, node)
            *(subscriber->queue.size > QUEUE_FULL_BYTES ? &full : &waiting) += 1;
        if (!full || waiting_for_input(process->step.control, 0))
            return;
        if (waiting && clock_now() - start > LAGGING_TIMEOUT)
            break;
    }
    list_for_each_safe (subscriber, &process->subscribers, struct subscriber, node)
        if (subscriber->queue.size > QUEUE_FULL_BYTES)
            drop(subscriber);
}

static void append_data(struct buffer *out, const char *name, const uint8_t *data, size_t size)
{
    char text[BASE64_ENCODE_RAW_LENGTH(READ_BYTES) + 1];
    struct connect_message message;
    base64_encode_raw(text, size, data);
    text[BASE64_ENCODE_RAW_LENGTH(size)] = '\0';
    json_put_string(open_event(&message, out, "data"), name, text);
    close_event(&message);
}

/* Returns false at the stream's end. */
static bool relay_once(struct process *process, int fd, const char *name, struct buffer *scratch)
{
    uint8_t data[READ_BYTES];
    ssize_t size = step_read(fd, data, sizeof(data));
    if (size <= 0)
        return size == -EAGAIN;
    buffer_truncate(scratch, 0);
    pthread_mutex_lock(&process->lock);
    if (!list_empty(&process->subscribers))
        append_data(scratch, name, data, (size_t)size);
    list_for_each_safe (subscriber, &process->subscribers, struct subscriber, node)
        enqueue(subscriber, scratch);
    wait_for_room(process);
    pthread_mutex_unlock(&process->lock);
    return true;
}

void process_relay(struct process *process, struct step_result *result)
{
    AUTO_BUFFER struct buffer scratch = BUFFER_INIT(MAX_QUEUE_BYTES);
    const char *names[] = {process->spec.has_terminal ? "pty" : "stdout", "stderr"};
    struct step *step = &process->step;
    struct pollfd sources[] = {
        {step->output, POLLIN, 0}, {step->errors, POLLIN, 0}, {step->control, POLLIN, 0}};
    int64_t deadline = TIME_NEVER;
    while ((sources[0].fd >= 0 || sources[1].fd >= 0) && clock_now() < deadline) {
        if (poll(sources, ARRAY_SIZE(sources), deadline == TIME_NEVER ? -1 : 1000) <= 0)
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(names); i++)
            if (sources[i].revents && !relay_once(process, sources[i].fd, names[i], &scratch))
                sources[i].fd = -1;
        if (sources[2].revents) {
            sources[2].fd = -1;
            deadline = clock_now() + DRAIN_TIMEOUT;
        }
    }
    if (step_wait(step, TIME_NEVER, result, &(struct error){0}))
        *result = (struct step_result){.reason = STEP_SANDBOX_ENDED};
}

/* In the words of Go's os/exec, as envd has them. */
static void append_end(struct buffer *out, const struct step_result *result)
{
    char status[64], explanation[sizeof(status) + sizeof(result->message) + 2];
    bool exited = result->reason == STEP_EXITED;
    if (exited) {
        snprintf(status, sizeof(status), "exit status %d", result->status);
    } else {
        int length = snprintf(status, sizeof(status), "signal: ");
        snprintf(status + length, sizeof(status) - (size_t)length, "%s",
                 sigdescr_np(result->signal ?: SIGKILL) ?: "unknown");
        status[length] = (char)tolower(status[length]);
    }
    snprintf(explanation, sizeof(explanation), "%s%s%s", status, *result->message ? ": " : "",
             result->message);

    struct connect_message message;
    struct json_writer *writer = open_event(&message, out, "end");
    json_put_signed(writer, "exitCode", exited ? result->status : -1);
    json_put_boolean(writer, "exited", exited);
    json_put_string(writer, "status", status);
    if (!exited || result->status)
        json_put_string(writer, "error", explanation);
    close_event(&message);
}

void process_announce_end(struct process *process, const struct step_result *result)
{
    AUTO_BUFFER struct buffer end = BUFFER_INIT(MIB);
    struct error error = {0};
    if (result->reason == STEP_SANDBOX_ENDED)
        error_set(&error, ESRCH,
                  "The sandbox was killed or reached its end of life while the command ran%s%s",
                  *result->message ? ": " : "", result->message);
    else if (result->reason == STEP_TIMED_OUT)
        error_set(&error, ETIMEDOUT, "the command has been killed at its timeout");
    else
        append_end(&end, result);

    pthread_mutex_lock(&process->lock);
    process->has_ended = true;
    list_for_each_safe (subscriber, &process->subscribers, struct subscriber, node) {
        subscriber->error = error;
        if (!error.code)
            enqueue(subscriber, &end);
        if (!subscriber->result)
            finish(subscriber, error.code ? -error.code : STREAM_END);
    }
    pthread_cond_broadcast(&process->changed);
    pthread_mutex_unlock(&process->lock);
}

void process_await_end(struct process *process, int64_t timeout)
{
    int64_t deadline = clock_now() + timeout;
    pthread_mutex_lock(&process->lock);
    while (!process->has_ended && clock_now() < deadline)
        wait_for_change(process, deadline);
    pthread_mutex_unlock(&process->lock);
}
