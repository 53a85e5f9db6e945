#include "sentry/net/link/broker_client.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>

#include "base/fd.h"

#define TIMEOUT_SECONDS 10

static int channel = -1;
static struct loop_job *on_change;

void broker_client_init(int fd)
{
    channel = fd;
}

/* Handles a message outside any request: a change notice, a late reply, or the broker's exit. */
static void take_unrequested(struct loop_watch *watch, uint32_t events)
{
    struct network_reply reply;
    if (!ppoll(&(struct pollfd){channel, POLLIN, 0}, 1, &(struct timespec){0}, NULL))
        return;
    if (!fd_receive(channel, &reply, sizeof(reply), NULL))
        loop_remove(watch);
    loop_defer(on_change);
}

int broker_client_watch_changes(struct loop_job *job)
{
    static struct loop_watch watch = {.ready = take_unrequested};
    on_change = job;
    watch.fd = channel;
    return loop_add(&watch, EPOLLIN);
}

static bool await_reply(void)
{
    struct pollfd readable = {channel, POLLIN, 0};
    int ready;
    do
        ready = ppoll(&readable, 1, &(struct timespec){.tv_sec = TIMEOUT_SECONDS}, NULL);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

/*
 * Sends a request and waits for its reply, of at most `size` bytes. Skips late replies to requests that timed
 * out.
 */
static int ask(struct network_request *request, int attached, struct network_reply *reply, size_t size,
               int *fd)
{
    static uint32_t last_sequence;
    if (++last_sequence == NETWORK_CHANGED)
        last_sequence++;
    request->sequence = last_sequence;
    if (channel < 0 || fd_send(channel, request, sizeof(*request), attached))
        return -ENETDOWN;
    while (await_reply()) {
        ssize_t length = fd_receive(channel, reply, size, fd);
        if (length >= (ssize_t)sizeof(*reply) && reply->sequence == request->sequence)
            return reply->error;
        if (length <= 0 && length != -EMSGSIZE)
            break;
        if (length >= (ssize_t)sizeof(*reply) && reply->sequence == NETWORK_CHANGED && on_change)
            loop_defer(on_change);
        fd_close(fd);
    }
    return -ENETDOWN;
}

int broker_describe(struct network_description *out)
{
    AUTO_CLOSE int fd = -1;
    return ask(&(struct network_request){.kind = NETWORK_DESCRIBE}, -1, &out->reply, sizeof(*out), &fd);
}

int broker_ask(struct network_request request, int attached, struct network_status *out)
{
    AUTO_CLOSE int fd = -1;
    return ask(&request, attached, &out->reply, sizeof(*out), &fd);
}

int broker_tell(struct network_request request, int attached)
{
    struct network_status status;
    return broker_ask(request, attached, &status);
}

int broker_open(struct network_request request, int attached, struct network_reply *reply)
{
    struct network_status status = {0};
    AUTO_CLOSE int fd = -1;
    int err = ask(&request, attached, &status.reply, sizeof(status), &fd);
    *reply = status.reply;
    if (err || fd >= 0)
        return err ? err : fd_take(&fd);
    /* The host drops a passed descriptor when the sentry's descriptor table is full. */
    if (reply->handle)
        broker_tell((struct network_request){.kind = NETWORK_ABORT, .handle = reply->handle}, -1);
    return -ENFILE;
}
