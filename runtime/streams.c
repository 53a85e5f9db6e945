#include "runtime/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/privileges.h"
#include "runtime/same_file.h"
#include "runtime/waiting.h"

#define NULL_DEVICE makedev(1, 3)

struct stream_copy {
    int outer;     /* our own duplicate of what was given, or -1 if nothing is copied */
    int near, far; /* the pipe's two ends; the sandbox gets the far one */
    bool inward;
    bool running;
    pthread_t thread;
};

#define for_each_copy(copy, streams) \
    for (struct stream_copy *copy = (struct stream_copy *)(void *)(streams)->copies.data; \
         copy && (char *)copy < (streams)->copies.data + (streams)->copies.size; copy++)

/* Output for one place shares one pipe, or standard output and standard error would lose their order. */
static const struct stream_copy *find_output(const struct streams *streams, const struct stat *wanted)
{
    struct stat status;
    for_each_copy(copy, streams) if (!copy->inward && !fstat(copy->outer, &status) &&
                                     same_file(&status, wanted)) return copy;
    return NULL;
}

static int open_copy(const struct streams *streams, int fd, struct stream_copy *copy)
{
    struct stat status;
    if (fstat(fd, &status))
        return -errno;
    const struct stream_copy *shared = copy->inward ? NULL : find_output(streams, &status);
    if (shared || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode))
        return (copy->far = fcntl(shared ? shared->far : fd, F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : 0;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    copy->near = ends[copy->inward];
    copy->far = ends[!copy->inward];
    if (copy->inward && S_ISCHR(status.st_mode) && status.st_rdev == NULL_DEVICE)
        fd_close(&copy->near);
    /* Copying reads ahead, and would take what the user types at the shell. The pipe stays open and silent.
     */
    if (copy->near < 0 || (copy->inward && streams->detached && tcgetpgrp(fd) >= 0))
        return 0;
    return (copy->outer = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : 0;
}

int streams_add(struct streams *streams, int fd, bool inward)
{
    streams->copies.limit = MIB;
    struct stream_copy *copy = buffer_extend(&streams->copies, sizeof(*copy));
    if (copy)
        *copy = (struct stream_copy){.outer = -1, .near = -1, .far = -1, .inward = inward};
    int err = copy ? open_copy(streams, fd, copy) : -ENOMEM;
    if (!streams->error)
        streams->error = -err;
    return err ? -1 : copy->far;
}

int streams_result(const struct streams *streams, struct error *error)
{
    return streams->error ? error_system(error, streams->error, "cannot pass on the standard streams") : 0;
}

/* Whoever shares a terminal with us may have made it non-blocking. */
static bool should_retry(int fd, short event)
{
    return errno == EINTR || (errno == EAGAIN && poll(&(struct pollfd){fd, event, 0}, 1, -1) >= 0);
}

/* Closing the pipe passes the end on: EOF to a reader in the sandbox, or EPIPE to a writer. */
static void *copy_stream(void *argument)
{
    struct stream_copy *copy = argument;
    int from = copy->inward ? copy->outer : copy->near, to = copy->inward ? copy->near : copy->outer;
    char chunk[64 * KIB];
    for (ssize_t size = 0, done = 0, moved = 1; moved;) {
        bool writes = done < size;
        moved = writes ? write(to, chunk + done, (size_t)(size - done)) : read(from, chunk, sizeof(chunk));
        if (moved < 0 && !should_retry(writes ? to : from, writes ? POLLOUT : POLLIN))
            break;
        if (moved > 0) {
            size = writes ? size : moved;
            done = writes ? done + moved : 0;
        }
    }
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    fd_close(&copy->near);
    return NULL;
}

static int start_copies(struct streams *streams, bool with_input, struct error *error)
{
    for_each_copy(copy, streams)
    {
        fd_close(&copy->far);
        if (copy->outer < 0 || copy->running || (copy->inward && !with_input))
            continue;
        int err = pthread_create(&copy->thread, NULL, copy_stream, copy);
        if (err)
            return error_system(error, err, "cannot start to copy the standard streams");
        copy->running = true;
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
    for_each_copy(copy, streams)
    {
        fd_close(&copy->far);
        fd_close(&copy->near);
        fd_close(&copy->outer);
    }
    buffer_free(&streams->copies);
}

void streams_finish(struct streams *streams)
{
    for_each_copy(copy, streams) fd_close(&copy->far);
    for_each_copy(copy, streams)
    {
        if (copy->running && copy->inward)
            pthread_cancel(copy->thread);
        if (copy->running)
            pthread_join(copy->thread, NULL);
        else if (!copy->inward && copy->outer >= 0)
            copy_stream(copy);
    }
    streams_close(streams);
}

/* Says on `lifeline` whether it has started, copies until that closes, and closes it by exiting. */
static int run_relay(struct streams *streams, int lifeline)
{
    AUTO_BUFFER struct buffer keep = BUFFER_INIT(MIB);
    buffer_append(&keep, &lifeline, sizeof(lifeline));
    for_each_copy(copy, streams)
    {
        fd_close(&copy->far);
        buffer_append(&keep, (int[]){copy->outer, copy->near}, 2 * sizeof(int));
    }
    struct error error = {0};
    if (keep.failed || fd_close_others((int *)(void *)keep.data, keep.size / sizeof(int)) || chdir("/"))
        error_set(&error, ENOMEM, "cannot set up the relay of the standard streams");
    prctl(PR_SET_NAME, "csbx-relay");
    /* Only with CAP_SETPCAP can the bounding set be emptied too. */
    int err = privileges_limit(0) ? privileges_keep(0) : 0;
    if (err)
        error_system(&error, -err, "cannot take the capabilities from the relay of the standard streams");
    if (!error.code)
        streams_start(streams, &error);
    if (fd_send(lifeline, &error, sizeof(error), -1) || error.code)
        return 1;
    waiting_for_input(lifeline, TIME_NEVER);
    streams_finish(streams);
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

void streams_finish_relay(struct streams *streams, int64_t patience)
{
    if (!streams->relay)
        return;
    shutdown(streams->lifeline, SHUT_WR);
    if (waiting_for_input(streams->lifeline, patience))
        waitpid(streams->relay, NULL, 0);
    fd_close(&streams->lifeline);
    streams->relay = 0;
}
