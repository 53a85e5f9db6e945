#include "protocol/output_drain.h"

#include <limits.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/waiting.h"
#include "protocol/exit_status.h"

#define SIGNAL_CHECK_INTERVAL (50 * MILLISECOND)

struct drain_result drain_ask(int *copier, int64_t timeout, int64_t answer_timeout)
{
    struct drain_result result = {0};
    if (*copier < 0)
        return result;
    bool is_late =
        !fd_send(*copier, &timeout, sizeof(timeout), -1) && !waiting_for_input(*copier, answer_timeout);
    /* After the shutdown a late answer fails, which the copier notices, and the read cannot block. */
    if (is_late)
        shutdown(*copier, SHUT_RD);
    if (fd_receive(*copier, &result, sizeof(result), NULL) != sizeof(result) && !is_late)
        error_set(&result.error, ECHILD,
                  "the process that copies the output was killed, so some may be lost");
    if (is_late)
        fd_close(copier);
    return result;
}

int drain_exit_status(const struct drain_result *result, int status)
{
    return result->error.code ? exit_status_after_loss(status) : status;
}

bool drain_await_request(int broker, int64_t *deadline)
{
    int64_t timeout;
    ssize_t size;
    /* A shortage is not the broker's end: it would go on to wait for an answer that never came. */
    do
        size = fd_receive(broker, &timeout, sizeof(timeout), NULL);
    while (size == -ENOMEM);
    if (size != sizeof(timeout))
        return false;
    *deadline = time_add(clock_now(), timeout);
    return true;
}

bool drain_answer(int broker, const struct drain_result *result)
{
    return !fd_send(broker, result, sizeof(*result), -1);
}

int64_t drain_next_check(int64_t *deadline)
{
    int64_t now = clock_now();
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) || sigismember(&pending, SIGQUIT))
        *deadline = MIN(*deadline, now + DRAIN_GRACE);
    return now < *deadline ? MIN(*deadline, now + SIGNAL_CHECK_INTERVAL) : 0;
}

/* A pipe or socket that is ready takes PIPE_BUF bytes without blocking. */
int drain_write(int fd, const void *data, size_t size, int64_t *deadline)
{
    for (size_t done = 0; done < size;) {
        if (!drain_next_check(deadline))
            return -ETIMEDOUT;
        if (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, SIGNAL_CHECK_INTERVAL / MILLISECOND) <= 0)
            continue;
        ssize_t written = errno_result(write(fd, (const char *)data + done, MIN(size - done, PIPE_BUF)));
        if (written < 0 && written != -EAGAIN && written != -EINTR)
            return (int)written;
        done += (size_t)MAX(written, 0);
    }
    return 0;
}
