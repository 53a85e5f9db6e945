#include "broker/results/messages.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"

#define MAX_BYTES MIB
#define PIPE_BYTES (64 * KIB)

static struct {
    struct loop_watch pipe;
    int file;
    size_t copied;
} messages = {.pipe.fd = -1};

/* It reads no more than the pipe holds, so that a sentry that never stops writing cannot keep the broker. */
void messages_flush(void)
{
    char chunk[PAGE_BYTES];
    ssize_t size;
    for (size_t taken = 0; messages.pipe.fd >= 0 && taken < PIPE_BYTES; taken += (size_t)size) {
        if ((size = read(messages.pipe.fd, chunk, sizeof(chunk))) <= 0)
            return;
        if (messages.copied > MAX_BYTES)
            continue;
        fd_write_all(messages.file, chunk, (size_t)size);
        messages.copied += (size_t)size;
        if (messages.copied <= MAX_BYTES)
            continue;
        int pipe = log_redirect(messages.file);
        log_warning("the sandbox has logged too much, and its further messages are dropped");
        log_redirect(pipe);
    }
}

static void on_bytes(struct loop_watch *watch, uint32_t events)
{
    messages_flush();
}

int messages_prepare(struct buffer *kept, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) || fcntl(ends[0], F_SETFL, O_NONBLOCK))
        return error_system(error, errno, "cannot make a pipe for the log");
    messages.pipe = (struct loop_watch){ends[0], on_bytes};
    messages.file = log_redirect(ends[1]);
    buffer_append(kept, ends, sizeof(ends));
    return 0;
}

int messages_start(struct error *error)
{
    int err = messages.pipe.fd < 0 ? 0 : loop_add(&messages.pipe, EPOLLIN);
    return err ? error_system(error, -err, "cannot watch the log") : 0;
}

void messages_finish(void)
{
    messages_flush();
    if (messages.pipe.fd >= 0)
        log_redirect(messages.file);
}
