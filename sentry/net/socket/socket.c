#include "sentry/net/socket/socket.h"

#include <signal.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "protocol/tunables.h"
#include "sentry/net/inet/inet.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/netlink/netlink.h"
#include "sentry/net/socket/filter.h"
#include "sentry/net/unix/unix.h"
#include "sentry/vfs/anonymous.h"
#include "sentry/vfs/callbacks.h"

struct list socket_list = LIST_INIT(socket_list);

static const struct {
    int family;
    int (*create)(int family, int type, int protocol, struct socket **out);
} families[] = {
    {AF_UNIX, unix_create},
    {AF_INET, inet_create},
    {AF_INET6, inet_create},
    {AF_NETLINK, netlink_create},
};

static bool is_ping_group(gid_t group)
{
    return group >= tunables.ping_groups[0] && group <= tunables.ping_groups[1];
}

/* CAP_NET_RAW counts too, since the raw socket that it would give on Linux does not exist here. */
static bool may_ping(const struct creds *creds)
{
    bool may = creds_capable(creds, CAP_NET_RAW) || is_ping_group(creds->group.effective);
    for (size_t i = 0; creds->groups && i < creds->groups->count; i++)
        may |= is_ping_group(creds->groups->ids[i]);
    return may;
}

int socket_create(struct caller *caller, int family, int type, int protocol, struct socket **out)
{
    if (type > SOCK_PACKET)
        return -EINVAL;
    bool echo =
        (family == AF_INET && protocol == IPPROTO_ICMP) || (family == AF_INET6 && protocol == IPPROTO_ICMPV6);
    if (echo && type == SOCK_DGRAM && !may_ping(&caller->creds))
        return -EACCES;
    for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
        if (families[i].family != family)
            continue;
        int err = families[i].create(family, type, protocol, out);
        if (!err)
            (*out)->owner = caller->creds.user.filesystem;
        return err;
    }
    return -EAFNOSUPPORT;
}

void *socket_allocate(size_t size, const struct socket_ops *ops, int family, int type, int protocol)
{
    struct socket *socket = memory_alloc(size);
    if (!socket)
        return NULL;
    *socket = (struct socket){.ops = ops, .family = family, .type = type, .protocol = protocol};
    socket->settings.send_buffer = socket->settings.receive_buffer = SOCKET_DEFAULT_BUFFER;
    socket->settings.receive_low_water = 1;
    wait_queue_init(&socket->queue);
    list_append(&socket_list, &socket->link);
    return socket;
}

void socket_free(struct socket *socket)
{
    wait_queue_destroy(&socket->queue);
    list_remove(&socket->link);
    creds_release(&socket->peer_creds);
    socket_filter_release(socket->filter);
    memory_free(socket);
}

void socket_wake(struct socket *socket, uint32_t events)
{
    wait_queue_wake(&socket->queue, events);
}

void socket_fail(struct socket *socket, int error)
{
    socket->error = error;
    socket_wake(socket, EPOLLERR);
}

int socket_take_error(struct socket *socket)
{
    int error = socket->error;
    socket->error = 0;
    return -error;
}

uint32_t socket_common_events(const struct socket *socket)
{
    return (socket->error ? EPOLLERR : 0) | (socket->shutdown == SHUT_BOTH ? EPOLLHUP : 0) |
           (socket->shutdown & SHUT_RECEIVE ? EVENTS_READABLE | EPOLLRDHUP : 0);
}

/* Inet sockets run their filters themselves, with the headers. Unix streams are not filtered, as on Linux. */
static bool passes_filter(const struct socket *socket, struct datagram *datagram)
{
    if (socket->family == AF_INET || socket->family == AF_INET6 || socket->type == SOCK_STREAM)
        return true;
    struct filter_packet packet = {.parts = {{datagram_payload(datagram), datagram->size}}};
    size_t kept = socket_filter_run(socket->filter, &packet);
    datagram->size = MIN(datagram->size, kept);
    return kept;
}

void socket_deliver(struct socket *socket, struct datagram_queue *queue, struct datagram *datagram)
{
    if (socket->filter && !passes_filter(socket, datagram))
        return datagram_free(datagram);
    if (socket->stamps_arrivals)
        datagram->arrived_at = clock_read(CLOCK_REALTIME);
    datagram_queue_add(queue, datagram);
    socket_wake(socket, EVENTS_READABLE);
}

void socket_annotate(const struct socket *socket, const struct datagram *datagram,
                     struct socket_message *message)
{
    const struct socket_settings *settings = &socket->settings;
    if (socket->type != SOCK_STREAM && socket_wants_timestamps(socket))
        socket_add_timestamp(socket, datagram->arrived_at, message);
    if (settings->pass_credentials && (socket->family == AF_UNIX || socket->family == AF_NETLINK))
        socket_message_add(message, SOL_SOCKET, SCM_CREDENTIALS, &datagram->sender, sizeof(datagram->sender));
}

int socket_nothing_to_receive(struct socket *socket, const struct socket_message *message)
{
    if (socket->error)
        return socket_take_error(socket);
    bool sees_end = socket->type == SOCK_SEQPACKET || !message->io->nonblocking;
    return socket->shutdown & SHUT_RECEIVE && sees_end ? 0 : -EAGAIN;
}

uint64_t socket_inode(const struct socket *socket)
{
    return socket->file ? socket->file->inode->number : 0;
}

struct socket_message socket_message_start(const struct caller *caller, struct io *io, int flags)
{
    return (struct socket_message){
        .io = io,
        .flags = flags,
        .sender = {caller->pid, caller->creds.user.real, caller->creds.group.real},
    };
}

ssize_t socket_send(struct caller *caller, struct socket *socket, struct socket_message *message)
{
    ssize_t sent = socket->ops->send(caller, socket, message);
    if (sent == -EPIPE && socket->type == SOCK_STREAM && !(message->flags & MSG_NOSIGNAL) &&
        !message->io->done && caller->is_task)
        vfs_callbacks->raise(caller, SIGPIPE);
    return sent;
}

static ssize_t socket_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct socket *socket = file->data;
    AUTO_MESSAGE struct socket_message message = socket_message_start(caller, io, 0);
    ssize_t received = io->left ? socket->ops->receive(socket, &message) : 0;
    if (received == -EAGAIN)
        io->timeout = socket->settings.receive_timeout;
    return received;
}

static ssize_t socket_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct socket *socket = file->data;
    struct socket_message message = socket_message_start(caller, io, 0);
    ssize_t sent = socket_send(caller, socket, &message);
    if (sent == -EAGAIN)
        io->timeout = socket->settings.send_timeout;
    return sent;
}

static size_t socket_credit(const struct file *file)
{
    struct socket *socket = file->data;
    return socket->ops->credit ? socket->ops->credit(socket) : 0;
}

static uint32_t socket_poll(struct caller *caller, struct file *file)
{
    struct socket *socket = file->data;
    return socket->ops->poll(socket);
}

static long socket_ioctl(struct caller *caller, struct file *file, unsigned request, guest_address argument)
{
    struct socket *socket = file->data;
    long result = socket->ops->measure ? socket->ops->measure(socket, request) : -ENOTTY;
    if (result == -ENOTTY) {
        result = socket_timestamp_ioctl(caller, socket, request, argument);
        return result == -ENOTTY ? interface_ioctl(caller, request, argument) : result;
    }
    int number = (int)result;
    return result < 0 ? result : guest_write(caller->memory, argument, &number, sizeof(number));
}

static void socket_release(struct file *file)
{
    struct socket *socket = file->data;
    socket->file = NULL;
    socket->ops->release(socket);
}

static const struct file_ops socket_file_ops = {
    .read = socket_read,
    .write = socket_write,
    .credit = socket_credit,
    .poll = socket_poll,
    .ioctl = socket_ioctl,
    .release = socket_release,
};

struct file *socket_open(struct caller *caller, struct socket *socket, bool nonblocking)
{
    int flags = O_RDWR | (nonblocking ? O_NONBLOCK : 0);
    struct file *file = anonymous_file_create(caller, "socket", S_IFSOCK | 0777, flags);
    if (!file) {
        socket->ops->release(socket);
        return NULL;
    }
    file->ops = &socket_file_ops;
    file->data = socket;
    file->queue = &socket->queue;
    socket->file = file;
    socket->owner = caller->creds.user.filesystem;
    return file;
}

struct socket *socket_of(const struct file *file)
{
    return file->ops == &socket_file_ops ? file->data : NULL;
}
