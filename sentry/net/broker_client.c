#include "sentry/net/broker_client.h"

#include <errno.h>
#include <poll.h>

#include "base/fd.h"

#define PATIENCE_SECONDS 10

static int channel = -1;
static int acting_for;

void broker_client_init(int fd)
{
    channel = fd;
}

void broker_client_act_for(int pid)
{
    acting_for = pid;
}

static bool await_reply(void)
{
    struct pollfd readable = {channel, POLLIN, 0};
    int ready;
    do
        ready = ppoll(&readable, 1, &(struct timespec){.tv_sec = PATIENCE_SECONDS}, NULL);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

/* `reply` has room for `size` bytes. The late replies to requests that were given up are skipped. */
static int ask(struct network_request *request, int attached, struct network_reply *reply, size_t size,
               int *fd)
{
    static uint32_t last_sequence;
    request->sequence = ++last_sequence;
    request->pid = acting_for;
    if (channel < 0 || fd_send(channel, request, sizeof(*request), attached))
        return -ENETDOWN;
    while (await_reply()) {
        ssize_t length = fd_receive(channel, reply, size, fd);
        if (length >= (ssize_t)sizeof(*reply) && reply->sequence == request->sequence)
            return reply->error;
        if (length <= 0 && length != -EMSGSIZE)
            break;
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
    /* A descriptor is lost on the way when the sentry has no number left for it. */
    if (reply->handle)
        broker_tell((struct network_request){.kind = NETWORK_ABORT, .handle = reply->handle}, -1);
    return -ENFILE;
}
