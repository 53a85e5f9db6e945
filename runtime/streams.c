#include "runtime/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

/* Output for one place shares one pipe, or standard output and standard error would lose their order. */
static const struct stream_copy *find_output(const struct streams *streams, const struct stat *wanted)
{
    struct stat status;
    for (const struct stream_copy *copy = streams->copies; copy < streams->copies + streams->count; copy++)
        if (!copy->inward && !fstat(copy->outer, &status) && status.st_dev == wanted->st_dev &&
            status.st_ino == wanted->st_ino)
            return copy;
    return NULL;
}

static int note_failure(struct streams *streams)
{
    streams->error = streams->error ? streams->error : errno;
    return -1;
}

int streams_add(struct streams *streams, int fd, bool inward)
{
    struct stat status;
    if (fstat(fd, &status))
        return note_failure(streams);
    struct stream_copy copy = {.outer = -1, .near = -1, .inward = inward};
    const struct stream_copy *shared = inward ? NULL : find_output(streams, &status);
    int ends[2];
    if (shared || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) {
        copy.far = fcntl(shared ? shared->far : fd, F_DUPFD_CLOEXEC, 0);
    } else if (pipe2(ends, O_CLOEXEC)) {
        return note_failure(streams);
    } else {
        copy.near = ends[inward];
        copy.far = ends[!inward];
        copy.outer = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    }
    streams->copies[streams->count++] = copy;
    return copy.far < 0 || (copy.near >= 0 && copy.outer < 0) ? note_failure(streams) : copy.far;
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

int streams_start(struct streams *streams)
{
    for (struct stream_copy *copy = streams->copies; copy < streams->copies + streams->count; copy++) {
        fd_close(&copy->far);
        if (copy->near < 0)
            continue;
        int err = pthread_create(&copy->thread, NULL, copy_stream, copy);
        if (err)
            return -err;
        copy->running = true;
    }
    return 0;
}

void streams_finish(struct streams *streams)
{
    for (size_t i = 0; i < streams->count; i++)
        fd_close(&streams->copies[i].far);
    for (struct stream_copy *copy = streams->copies; copy < streams->copies + streams->count; copy++) {
        if (copy->running && copy->inward)
            pthread_cancel(copy->thread);
        if (copy->running)
            pthread_join(copy->thread, NULL);
        else if (!copy->inward && copy->near >= 0)
            copy_stream(copy);
        fd_close(&copy->near);
        fd_close(&copy->outer);
    }
    streams->count = 0;
}
