/*
 * The broker's end of the channel to the sentry. A compromised sentry must not be able to block the broker.
 */
#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "broker/control/workload_internal.h"
#include "protocol/exec_status.h"

/* Messages queued in the broker, in addition to those in the socket's buffer. */
#define MAX_QUEUED 1024
#define MAX_ERRNO 4095

struct outgoing {
    struct list link;
    struct sentry_message message;
    int fd;
};

static struct loop_watch channel = {.fd = -1};
static void (*handler)(const struct sentry_message *message); /* NULL unless it is being served */
static struct list queue = LIST_INIT(queue);
static size_t queued;

int workload_descriptor(void)
{
    return channel.fd;
}

int channel_open(struct sandbox_setup *setup, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    channel.fd = ends[0];
    setup->broker = ends[1];
    return 0;
}

int channel_take_error(const struct sentry_message *message, struct error *error)
{
    const struct error *reported = &message->error;
    error_set(error, reported->code > 0 && reported->code <= MAX_ERRNO ? reported->code : EPROTO, "%.*s",
              (int)sizeof(reported->text) - 1, reported->text);
    for (char *at = error->text; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\177')
            *at = '?';
    error->field = reported->field;
    error->interpreter = reported->interpreter;
    error_validate(error);
    error->status =
        reported->status == EXIT_CANNOT_RUN || reported->status == EXIT_NOT_FOUND ? reported->status : 0;
    return -error->code;
}

int channel_expect(enum sentry_message_type type, int *fd, struct error *error)
{
    struct sentry_message message;
    ssize_t size = fd_receive(channel.fd, &message, sizeof(message), fd);
    /* If the sentry exited with a message unread, ECONNRESET comes first, and its last message after that. */
    if (size == -ECONNRESET)
        size = fd_receive(channel.fd, &message, sizeof(message), fd);
    if (size == sizeof(message) && message.type == type)
        return 0;
    if (size == sizeof(message) && message.type == MESSAGE_FAILED)
        return channel_take_error(&message, error);
    return error_set(error, ECHILD, "the sentry ended while it was setting up the container");
}

static void discard(struct outgoing *item)
{
    list_remove(&item->link);
    fd_close(&item->fd);
    memory_free(item);
    queued--;
}

static void flush(void)
{
    list_for_each_safe (item, &queue, struct outgoing, link) {
        int err = fd_send(channel.fd, &item->message, sizeof(item->message), item->fd);
        if (err == -EAGAIN)
            break;
        discard(item);
        /* The sentry must not carry on with a message missing. It ends when it finds the channel shut. */
        if (err)
            shutdown(channel.fd, SHUT_WR);
    }
    if (handler)
        loop_add(&channel, queued ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

static int append(struct list *batch, const struct sentry_message *message, int fd)
{
    if (queued >= MAX_QUEUED)
        return -ENOBUFS;
    struct outgoing *item = memory_alloc(sizeof(*item));
    if (!item)
        return -ENOMEM;
    *item = (struct outgoing){.message = *message, .fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0)};
    list_append(batch, &item->link);
    queued++;
    return fd >= 0 && item->fd < 0 ? -errno : 0;
}

int channel_send_with(const int *streams, size_t count, const struct sentry_message *message, int fd)
{
    struct list batch = LIST_INIT(batch);
    int err = 0;
    for (size_t i = 0; !err && i < count; i++)
        err = streams[i] < 0 ? -EBADF
                             : append(&batch, &(struct sentry_message){.type = MESSAGE_STREAM}, streams[i]);
    if (!err)
        err = append(&batch, message, fd);
    if (err)
        list_for_each_safe (item, &batch, struct outgoing, link)
            discard(item);
    list_splice(&queue, &batch);
    flush();
    return err;
}

int channel_send(enum sentry_message_type type, int number, uint64_t id)
{
    int err =
        channel_send_with(NULL, 0, &(struct sentry_message){.type = type, .number = number, .id = id}, -1);
    /* As in flush(): the sentry may be waiting for just this message. */
    if (err == -ENOMEM)
        shutdown(channel.fd, SHUT_WR);
    return err;
}

/*
 * Handles one message, and returns whether more may follow. After a malformed one the channel is no longer
 * read.
 */
static bool receive(void)
{
    struct sentry_message message;
    ssize_t size = fd_receive(channel.fd, &message, sizeof(message), NULL);
    if (size == sizeof(message))
        handler(&message);
    if (size == sizeof(message) || size == -ECONNRESET)
        return true;
    if (size != -EAGAIN) {
        handler = NULL;
        loop_remove(&channel);
        shutdown(channel.fd, SHUT_RDWR);
        flush();
    }
    return false;
}

static void ready(struct loop_watch *watch, uint32_t events)
{
    if (events & EPOLLOUT)
        flush();
    receive();
}

int channel_serve(void (*handle)(const struct sentry_message *message))
{
    handler = handle;
    channel.ready = ready;
    return fcntl(channel.fd, F_SETFL, O_NONBLOCK) ? -errno : loop_add(&channel, EPOLLIN);
}

void channel_drain(void)
{
    while (handler && receive())
        continue;
}
