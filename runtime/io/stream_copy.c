#include "runtime/io/stream_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "protocol/on_demand.h"
#include "protocol/output_drain.h"

#define CHUNK_BYTES (64 * KIB)
#define FILTERED_CHUNK_BYTES (4 * KIB)
#define FOREGROUND_CHECK_MILLISECONDS 100

/* Whoever shares a terminal with us may have made it non-blocking. */
static bool should_retry(int fd, short event)
{
    return errno == EINTR || (errno == EAGAIN && poll(&(struct pollfd){fd, event, 0}, 1, -1) >= 0);
}

/* With SIGTTIN blocked, a read of the terminal from the background fails. The job's input resumes at `fg`. */
static bool waits_for_foreground(int fd)
{
    pid_t foreground = errno == EIO ? tcgetpgrp(fd) : -1;
    return foreground > 0 && foreground != getpgrp() && !poll(NULL, 0, FOREGROUND_CHECK_MILLISECONDS);
}

/* Returns false once nobody can read. */
static bool await_demand(const struct stream_copy *copy)
{
    char request;
    ssize_t size;
    do
        size = read(copy->near, &request, 1);
    while (size < 0 && should_retry(copy->near, POLLIN));
    return size > 0;
}

static ssize_t read_input(const struct stream_copy *copy, char *chunk, size_t size)
{
    if (copy->start >= 0)
        return errno_result(TEMP_FAILURE_RETRY(pread(copy->outer, chunk, size, copy->start + copy->sent)));
    if (copy->is_terminal && !await_demand(copy))
        return 0;
    ssize_t length;
    do
        length = read(copy->outer, chunk, size);
    while (length < 0 && (should_retry(copy->outer, POLLIN) || waits_for_foreground(copy->outer)));
    return errno_result(length);
}

/* The thread is cancelled only in the poll, so that `sent` is exact. Returns false once nobody can read. */
static bool send_input(struct stream_copy *copy, const char *chunk, size_t size)
{
    for (size_t done = 0; done < size;) {
        poll(&(struct pollfd){copy->near, POLLOUT, 0}, 1, -1);
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        ssize_t written = errno_result(write(copy->near, chunk + done, size - done));
        copy->sent += MAX(written, 0);
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
        if (written < 0 && written != -EAGAIN)
            return false;
        done += (size_t)MAX(written, 0);
    }
    return true;
}

static void *copy_input(void *argument)
{
    struct stream_copy *copy = argument;
    char chunk[CHUNK_BYTES];
    ssize_t size;
    do
        size = read_input(copy, chunk, sizeof(chunk));
    while (size > 0 && send_input(copy, chunk, (size_t)size));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    /* The job would take a file that cannot be read for a shorter one. */
    if (size < 0 && copy->start >= 0)
        copy->error = (int)-size;
    fd_close(&copy->near);
    return NULL;
}

static int write_outer(const struct stream_copy *copy, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(copy->outer, (const char *)bytes + done, size - done);
        if (written < 0 && !should_retry(copy->outer, POLLOUT))
            return -errno;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}

static int write_filtered(struct stream_copy *copy, const void *bytes, size_t size)
{
    if (!copy->is_terminal)
        return write_outer(copy, bytes, size);
    char filtered[CLIPBOARD_FILTER_MAX_OUTPUT(FILTERED_CHUNK_BYTES)];
    int err = 0;
    for (size_t done = 0; !err && done < size; done += FILTERED_CHUNK_BYTES) {
        size_t length = clipboard_filter_run(&copy->clipboard, (const char *)bytes + done,
                                             MIN(size - done, FILTERED_CHUNK_BYTES), filtered);
        err = write_outer(copy, filtered, length);
    }
    return err;
}

static int write_tail(struct stream_copy *copy)
{
    struct iovec spans[2];
    char marker[96];
    copy->omitted = truncation_tail(&copy->truncation, spans);
    int length =
        snprintf(marker, sizeof(marker), "%s[csbx: %" PRIu64 " bytes left out by --truncate-output]\n",
                 copy->truncation.head_ends_line ? "" : "\n", copy->omitted);
    int err = copy->omitted ? write_filtered(copy, marker, (size_t)length) : 0;
    for (size_t i = 0; !err && i < ARRAY_SIZE(spans); i++)
        err = write_filtered(copy, spans[i].iov_base, spans[i].iov_len);
    return err;
}

/* While the tail is only being kept, no write would tell that the reader has gone. */
static ssize_t read_output(const struct stream_copy *copy, uint8_t *chunk, size_t size)
{
    struct pollfd ends[] = {{copy->near, POLLIN, 0}, {copy->outer, 0, 0}};
    if (copy->truncation.tail && poll(ends, ARRAY_SIZE(ends), -1) > 0 && ends[1].revents)
        return -EPIPE;
    return errno_result(TEMP_FAILURE_RETRY(read(copy->near, chunk, size)));
}

static int pass_on_output(struct stream_copy *copy)
{
    uint8_t chunk[CHUNK_BYTES];
    for (ssize_t size; (size = read_output(copy, chunk, sizeof(chunk)));) {
        if (size > 0 && copy->truncation.limit)
            size = truncation_add(&copy->truncation, chunk, (size_t)size);
        int err = size < 0 ? (int)size : write_filtered(copy, chunk, (size_t)size);
        if (err)
            return err;
    }
    return write_tail(copy) ?: write_outer(copy, chunk, clipboard_filter_finish(&copy->clipboard, chunk));
}

/* Closing the pipe gives the job EPIPE, so that it does not go on writing in vain. */
static void *copy_output(void *argument)
{
    struct stream_copy *copy = argument;
    int err = pass_on_output(copy);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    fd_close(&copy->near);
    /* NFS reports a full disk only now. */
    if (close(fd_take(&copy->outer)) && !err)
        err = -errno;
    copy->error = err == -EPIPE || err == -ECONNRESET ? 0 : -err;
    return NULL;
}

int stream_copy_connect(struct stream_copy *copy, int fd, mode_t mode)
{
    copy->outer = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy->outer < 0)
        return -errno;
    if (copy->kind != STREAM_INPUT)
        return 0;
    if (copy->is_terminal && on_demand_mark(copy->far))
        return -errno;
    if ((S_ISREG(mode) || S_ISBLK(mode)) && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_WRONLY)
        copy->start = lseek(fd, 0, SEEK_CUR);
    if (copy->start >= 0 && (copy->unread = fcntl(copy->far, F_DUPFD_CLOEXEC, 0)) < 0)
        return -errno;
    return (int)errno_result(fcntl(copy->near, F_SETFL, O_NONBLOCK));
}

int stream_copy_start(struct stream_copy *copy)
{
    if (copy->state != COPY_NEW || copy->outer < 0)
        return 0;
    int err =
        pthread_create(&copy->thread, NULL, copy->kind == STREAM_INPUT ? copy_input : copy_output, copy);
    copy->state = err ? COPY_NEW : COPY_RUNNING;
    return -err;
}

/* Returns whether the thread was cut short. */
static bool cancel(struct stream_copy *copy)
{
    void *result = NULL;
    pthread_cancel(copy->thread);
    pthread_join(copy->thread, &result);
    copy->state = COPY_JOINED;
    return result == PTHREAD_CANCELED;
}

void stream_copy_stop_input(struct stream_copy *copy)
{
    if (copy->state != COPY_RUNNING)
        return;
    cancel(copy);
    int left;
    if (copy->unread < 0 || ioctl(copy->unread, FIONREAD, &left))
        return;
    /* A job that has not read as far as the failure has lost nothing by it. */
    if (left)
        copy->error = 0;
    /* The caller of a detached process may have read on meanwhile. */
    if (left < copy->sent && lseek(copy->outer, 0, SEEK_CUR) == copy->start)
        lseek(copy->outer, copy->start + copy->sent - left, SEEK_SET);
}

void stream_copy_drain(struct stream_copy *copy, int64_t *deadline)
{
    int err = stream_copy_start(copy);
    if (err)
        copy->error = -err;
    for (int64_t until; copy->state == COPY_RUNNING && (until = drain_next_check(deadline));) {
        struct timespec limit = time_to_timespec(until);
        if (!pthread_clockjoin_np(copy->thread, NULL, CLOCK_MONOTONIC, &limit))
            copy->state = COPY_JOINED;
    }
    if (copy->state == COPY_RUNNING && cancel(copy))
        copy->error = ETIMEDOUT;
}

void stream_copy_close(struct stream_copy *copy)
{
    fd_close(&copy->far);
    fd_close(&copy->near);
    fd_close(&copy->outer);
    fd_close(&copy->unread);
    truncation_free(&copy->truncation);
}
