#include "runtime/io/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/capabilities.h"
#include "base/fd.h"
#include "base/same_file.h"
#include "base/waiting.h"

#define NULL_DEVICE makedev(1, 3)

#define for_each_copy(copy, streams) \
    for (struct stream_copy *copy = (struct stream_copy *)(void *)(streams)->copies.data; \
         copy && (char *)copy < (streams)->copies.data + (streams)->copies.size; copy++)

static bool is_job_stream(const struct stream_copy *copy)
{
    return copy->kind != STREAM_MESSAGES;
}

/*
 * Output for one place shares one pipe, or standard output and standard error would lose their order.
 * Messages stay apart, so that the job's output can end while csbx still has something to say.
 */
static const struct stream_copy *find_shared(const struct streams *streams, const struct stream_copy *new,
                                             const struct stat *wanted)
{
    if (new->kind == STREAM_INPUT || !is_job_stream(new))
        return NULL;
    struct stat status;
    for_each_copy(copy, streams)
    {
        if (copy->kind != STREAM_INPUT && is_job_stream(copy) &&
            copy->truncation.limit >= new->truncation.limit && !fstat(copy->outer, &status) &&
            same_file(&status, wanted))
            return copy;
    }
    return NULL;
}

/*
 * An attached caller's pipe gets the messages from a thread, so that the broker never waits for its reader.
 */
static bool can_pass_as_is(const struct streams *streams, const struct stream_copy *copy, mode_t mode)
{
    return (S_ISFIFO(mode) || S_ISSOCK(mode)) && !copy->truncation.limit && copy->kind != STREAM_CONSOLE &&
           (is_job_stream(copy) || streams->detached);
}

static int open_copy(const struct streams *streams, int fd, struct stream_copy *copy)
{
    struct stat status;
    if (fstat(fd, &status))
        return -errno;
    const struct stream_copy *shared = find_shared(streams, copy, &status);
    if (shared || can_pass_as_is(streams, copy, status.st_mode))
        return (copy->far = fcntl(shared ? shared->far : fd, F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : 0;

    bool is_input = copy->kind == STREAM_INPUT;
    int ends[2];
    copy->is_terminal = S_ISCHR(status.st_mode) && isatty(fd);
    if (is_input && copy->is_terminal ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                                      : pipe2(ends, O_CLOEXEC))
        return -errno;
    copy->near = ends[is_input];
    copy->far = ends[!is_input];
    if (is_input && S_ISCHR(status.st_mode) && status.st_rdev == NULL_DEVICE)
        fd_close(&copy->near);
    /* What the user types is for the shell, so it stays open and silent. */
    if (copy->near < 0 || (is_input && streams->detached && tcgetpgrp(fd) >= 0))
        return 0;
    return stream_copy_connect(copy, fd, status.st_mode);
}

int streams_add(struct streams *streams, int fd, enum stream_kind kind, const char *name)
{
    streams->copies.limit = MIB;
    struct stream_copy *copy = buffer_extend(&streams->copies, sizeof(*copy));
    if (copy) {
        *copy = STREAM_COPY_INIT(kind);
        copy->truncation.limit = kind == STREAM_OUTPUT || kind == STREAM_CONSOLE ? streams->truncate : 0;
        snprintf(copy->name, sizeof(copy->name), "%s", name);
    }
    int err = copy ? open_copy(streams, fd, copy) : -ENOMEM;
    if (!streams->error)
        streams->error = -err;
    return err ? -1 : copy->far;
}

void streams_add_standard(struct streams *streams, const int given[3], int out[3])
{
    static const char *const names[] = {"standard input", "standard output", "standard error"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        out[i] = streams_add(streams, given[i], i == STDIN_FILENO ? STREAM_INPUT : STREAM_OUTPUT, names[i]);
}

int streams_result(const struct streams *streams, struct error *error)
{
    return streams->error ? error_system(error, streams->error, "cannot pass on the standard streams") : 0;
}

static int start_copies(struct streams *streams, bool with_input, struct error *error)
{
    for_each_copy(copy, streams)
    {
        fd_close(&copy->far);
        int err = copy->kind != STREAM_INPUT || with_input ? stream_copy_start(copy) : 0;
        if (err)
            return error_system(error, -err, "cannot start to copy the standard streams");
    }
    return 0;
}

int streams_start(struct streams *streams, struct error *error)
{
    return start_copies(streams, true, error);
}

int streams_start_output(struct streams *streams, struct error *error)
{
    return start_copies(streams, false, error);
}

void streams_close(struct streams *streams)
{
    for_each_copy(copy, streams) stream_copy_close(copy);
    buffer_free(&streams->copies);
}

static void explain(const struct stream_copy *copy, struct error *error)
{
    if (copy->kind == STREAM_INPUT)
        error_system(error, copy->error, "cannot read %s", copy->name);
    else if (copy->error == ETIMEDOUT)
        error_set(error, ETIMEDOUT, "the rest of %s was not read in time, and is lost", copy->name);
    else
        error_system(error, copy->error, "cannot write %s", copy->name);
}

struct drain_result streams_drain(struct streams *streams, int64_t *deadline)
{
    struct drain_result result = {0};
    for_each_copy(copy, streams)
    {
        fd_close(&copy->far);
        if (copy->kind == STREAM_INPUT)
            stream_copy_stop_input(copy);
    }
    for_each_copy(copy, streams)
    {
        if (copy->kind != STREAM_INPUT && is_job_stream(copy))
            stream_copy_drain(copy, deadline);
        result.omitted += is_job_stream(copy) ? copy->omitted : 0;
        if (is_job_stream(copy) && copy->error && !result.error.code)
            explain(copy, &result.error);
    }
    return result;
}

void streams_finish(struct streams *streams, int64_t *deadline)
{
    streams_drain(streams, deadline);
    int64_t last = time_add(MAX(*deadline, clock_now()), DRAIN_MESSAGE_GRACE);
    for_each_copy(copy, streams) if (!is_job_stream(copy)) stream_copy_drain(copy, &last);
    streams_close(streams);
}

/* Says on `lifeline` whether it has started, copies until asked to drain, and closes it by exiting. */
static int run_relay(struct streams *streams, int lifeline)
{
    AUTO_BUFFER struct buffer keep = BUFFER_INIT(MIB);
    buffer_append(&keep, &lifeline, sizeof(lifeline));
    for_each_copy(copy, streams)
    {
        fd_close(&copy->far);
        buffer_append(&keep, (int[]){copy->outer, copy->near, copy->unread}, 3 * sizeof(int));
    }
    struct error error = {0};
    if (keep.failed || fd_close_others((int *)(void *)keep.data, keep.size / sizeof(int)) || chdir("/"))
        error_set(&error, ENOMEM, "cannot set up the relay of the standard streams");
    prctl(PR_SET_NAME, "csbx-relay");
    /* Only with CAP_SETPCAP can the bounding set be emptied too. */
    int err = capabilities_limit(0) ? capabilities_keep(0) : 0;
    if (err)
        error_system(&error, -err, "cannot take the capabilities from the relay of the standard streams");
    if (!error.code)
        streams_start(streams, &error);
    if (fd_send(lifeline, &error, sizeof(error), -1) || error.code)
        return 1;
    int64_t deadline = TIME_NEVER;
    if (drain_await_request(lifeline, &deadline)) {
        struct drain_result result = streams_drain(streams, &deadline);
        drain_answer(lifeline, &result);
    }
    streams_finish(streams, &deadline);
    return 0;
}

int streams_fork_relay(struct streams *streams, struct error *error)
{
    bool needed = false;
    for_each_copy(copy, streams) needed |= copy->near >= 0;
    if (!needed)
        return 0;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t relay = fork();
    if (relay < 0)
        return error_system(error, errno, "cannot fork the relay of the standard streams");
    if (!relay)
        _exit(run_relay(streams, theirs));
    fd_close(&theirs);
    streams->relay = relay;
    streams->lifeline = fd_take(&ours);
    struct error failure;
    if (fd_receive(streams->lifeline, &failure, sizeof(failure), NULL) != sizeof(failure))
        return error_set(error, ECHILD, "the relay of the standard streams has died");
    return failure.code ? error_set(error, failure.code, "%s", failure.text) : 0;
}

void streams_finish_relay(struct streams *streams, int64_t timeout)
{
    if (!streams->relay || streams->lifeline < 0)
        return;
    shutdown(streams->lifeline, SHUT_WR);
    if (waiting_for_input(streams->lifeline, timeout))
        waitpid(streams->relay, NULL, 0);
    fd_close(&streams->lifeline);
    streams->relay = 0;
}
