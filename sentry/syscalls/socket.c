/* Making, naming, connecting and configuring sockets. */
#include "sentry/syscalls/socket.h"

#include <linux/filter.h>
#include <linux/netlink.h>
#include <netinet/in.h>

#include "protocol/tunables.h"
#include "sentry/net/socket/options.h"
#include "sentry/net/unix/unix.h"

#define TYPE_MASK 0xf
#define CREATION_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

int task_socket(struct task *task, int fd, struct socket **out)
{
    struct file *file = task_file(task, fd);
    if (!file)
        return -EBADF;
    return (*out = socket_of(file)) ? 0 : -ENOTSOCK;
}

long task_wait_socket(struct task *task, struct socket *socket, uint32_t events, int64_t timeout)
{
    if (timeout && !task_deadline(task, timeout))
        return -EAGAIN;
    return task_wait_file(task, socket->file, events, timeout ? -ERESTARTNOHAND : -ERESTARTSYS);
}

int guest_socket_address_read(struct task *task, guest_address from, int size, struct socket_address *out)
{
    if (size < 0 || (size_t)size > sizeof(out->bytes))
        return -EINVAL;
    *out = (struct socket_address){.size = (socklen_t)size, .bytes = ""};
    return task_read(task, from, out->bytes, out->size);
}

int guest_socket_address_write(struct task *task, guest_address to, int room,
                               const struct socket_address *address)
{
    return room < 0 ? -EINVAL : task_write(task, to, address->bytes, MIN((socklen_t)room, address->size));
}

int guest_socket_address_return(struct task *task, guest_address to, guest_address size,
                                const struct socket_address *address)
{
    int room, err = task_read(task, size, &room, sizeof(room));
    if (!err)
        err = guest_socket_address_write(task, to, room, address);
    if (err || (socklen_t)room == address->size)
        return err;
    return task_write(task, size, &address->size, sizeof(address->size));
}

/* From the first three arguments of socket() and socketpair(). The caller owns `*out`. */
static int create_file(struct task *task, const struct call *call, struct file **out)
{
    int type = (int)call->arg[1];
    if (type & ~(TYPE_MASK | CREATION_FLAGS))
        return -EINVAL;
    struct socket *socket;
    int err = socket_create(&task->caller, (int)call->arg[0], type & TYPE_MASK, (int)call->arg[2], &socket);
    if (err)
        return err;
    return (*out = socket_open(&task->caller, socket, type & SOCK_NONBLOCK)) ? 0 : -ENOMEM;
}

long sys_socket(struct task *task, const struct call *call)
{
    AUTO_FILE struct file *file = NULL;
    int err = create_file(task, call, &file);
    return err ? err : task_install(task, file, call->arg[1] & SOCK_CLOEXEC);
}

long sys_socketpair(struct task *task, const struct call *call)
{
    AUTO_FILE struct file *one = NULL;
    AUTO_FILE struct file *other = NULL;
    int err = create_file(task, call, &one);
    if (!err)
        err = unix_socket_of(one) ? create_file(task, call, &other) : -EOPNOTSUPP;
    if (err)
        return err;
    unix_pair(&task->caller, socket_of(one), socket_of(other));
    return task_install_pair(task, (struct file *[]){one, other}, call->arg[1] & SOCK_CLOEXEC, call->arg[3]);
}

static int read_socket_and_address(struct task *task, const struct call *call, struct socket **socket,
                                   struct socket_address *address)
{
    int err = task_socket(task, (int)call->arg[0], socket);
    return err ? err : guest_socket_address_read(task, call->arg[1], (int)call->arg[2], address);
}

long sys_bind(struct task *task, const struct call *call)
{
    struct socket *socket;
    struct socket_address address;
    int err = read_socket_and_address(task, call, &socket, &address);
    return err ? err : socket->ops->bind(&task->caller, socket, &address);
}

long sys_connect(struct task *task, const struct call *call)
{
    struct socket *socket;
    struct socket_address address;
    int err = read_socket_and_address(task, call, &socket, &address);
    if (err)
        return err;
    err = socket->ops->connect(&task->caller, socket, &address);
    if (socket->file->flags & O_NONBLOCK)
        return err;
    /* On loopback the handshake is over already. */
    if (err == -EINPROGRESS)
        err = socket->ops->connect(&task->caller, socket, &address);
    if (err != -EAGAIN && err != -EALREADY)
        return err;
    long result = task_wait_socket(task, socket, EVENTS_WRITABLE, socket->settings.send_timeout);
    return result == -EAGAIN && err == -EALREADY ? -EINPROGRESS : result;
}

long sys_listen(struct task *task, const struct call *call)
{
    struct socket *socket;
    int err = task_socket(task, (int)call->arg[0], &socket);
    if (err)
        return err;
    int backlog = (int)MIN((unsigned)call->arg[1], tunables.max_backlog);
    return socket->ops->listen ? socket->ops->listen(&task->caller, socket, backlog) : -EOPNOTSUPP;
}

static long accept_connection(struct task *task, const struct call *call, int flags)
{
    struct socket *listener, *accepted;
    int err = task_socket(task, (int)call->arg[0], &listener);
    if (err)
        return err;
    if (flags & ~CREATION_FLAGS)
        return -EINVAL;
    int fd = task_reserve_fd(task, 0);
    if (fd < 0)
        return fd;

    struct socket_address peer;
    err = listener->ops->accept ? listener->ops->accept(listener, &accepted, &peer) : -EOPNOTSUPP;
    if (err == -EAGAIN && !(listener->file->flags & O_NONBLOCK))
        return task_wait_socket(task, listener, EVENTS_READABLE, listener->settings.receive_timeout);
    if (err)
        return err;
    AUTO_FILE struct file *file = socket_open(&task->caller, accepted, flags & SOCK_NONBLOCK);
    if (!file)
        return -ENOMEM;
    err = call->arg[1] ? guest_socket_address_return(task, call->arg[1], call->arg[2], &peer) : 0;
    return err ? err : task_install(task, file, flags & SOCK_CLOEXEC);
}

long sys_accept(struct task *task, const struct call *call)
{
    return accept_connection(task, call, 0);
}

long sys_accept4(struct task *task, const struct call *call)
{
    return accept_connection(task, call, (int)call->arg[3]);
}

long sys_shutdown(struct task *task, const struct call *call)
{
    static const int directions[] = {
        [SHUT_RD] = SHUT_RECEIVE, [SHUT_WR] = SHUT_SEND, [SHUT_RDWR] = SHUT_BOTH};
    struct socket *socket;
    int err = task_socket(task, (int)call->arg[0], &socket);
    if (err)
        return err;
    if (!socket->ops->shutdown)
        return -EOPNOTSUPP;
    unsigned how = (unsigned)call->arg[1];
    return how < ARRAY_SIZE(directions) ? socket->ops->shutdown(socket, directions[how]) : -EINVAL;
}

static long return_name(struct task *task, const struct call *call, bool of_peer)
{
    struct socket *socket;
    struct socket_address address;
    int err = task_socket(task, (int)call->arg[0], &socket);
    if (!err)
        err = socket->ops->name(socket, of_peer, &address);
    return err ? err : guest_socket_address_return(task, call->arg[1], call->arg[2], &address);
}

long sys_getsockname(struct task *task, const struct call *call)
{
    return return_name(task, call, false);
}

long sys_getpeername(struct task *task, const struct call *call)
{
    return return_name(task, call, true);
}

/* SO_GET_FILTER counts instructions, not bytes, and with no room asks only for their number. */
static long return_filter(struct task *task, const struct call *call, int room, const struct buffer *code)
{
    int count = (int)(code->size / sizeof(struct sock_filter));
    if (room && room < count)
        return -EINVAL;
    int err = room ? task_write(task, call->arg[3], code->data, code->size) : 0;
    return err ? err : task_write(task, call->arg[4], &count, sizeof(count));
}

/* SOL_IP gives a number as one byte, if it fits one and the caller has no room for an `int`. */
static void narrow_to_byte(struct buffer *value)
{
    int number;
    if (value->size == sizeof(number) &&
        !option_take_number(READER_INIT(value->data, value->size), &number) && (unsigned)number <= UINT8_MAX)
        value->size = 1;
}

long sys_getsockopt(struct task *task, const struct call *call)
{
    struct socket *socket;
    int level = (int)call->arg[1], name = (int)call->arg[2], room;
    AUTO_BUFFER struct buffer value = BUFFER_INIT(NGROUPS_MAX * sizeof(gid_t));
    int err = task_socket(task, (int)call->arg[0], &socket);
    if (!err)
        err = task_read(task, call->arg[4], &room, sizeof(room));
    if (!err)
        err = room < 0 ? -EINVAL : socket_get_option(socket, level, name, &value);
    if (err)
        return err;

    if (level == SOL_SOCKET && name == SO_GET_FILTER)
        return return_filter(task, call, room, &value);
    if (level == SOL_IP && (size_t)room < sizeof(int))
        narrow_to_byte(&value);
    /* Two options tell a caller with too little room their whole size, and SO_PEERGROUPS then gives nothing.
     */
    bool too_long = level == SOL_SOCKET && name == SO_PEERGROUPS && value.size > (size_t)room;
    bool tells_size = too_long || (level == SOL_NETLINK && name == NETLINK_LIST_MEMBERSHIPS);
    size_t copied = MIN(value.size, (size_t)room);
    int size = (int)(tells_size ? value.size : copied);
    if (size != room)
        err = task_write(task, call->arg[4], &size, sizeof(size));
    if (err)
        return err;
    return too_long ? -ERANGE : task_write(task, call->arg[3], value.data, copied);
}

long sys_setsockopt(struct task *task, const struct call *call)
{
    struct socket *socket;
    char value[OPTION_MAX_BYTES];
    int given = (int)call->arg[4];
    size_t size = MIN((size_t)given, sizeof(value));
    int err = task_socket(task, (int)call->arg[0], &socket);
    if (!err)
        err = given < 0 ? -EINVAL : task_read(task, call->arg[3], value, size);
    if (err)
        return err;
    return socket_set_option(&task->caller, socket, (int)call->arg[1], (int)call->arg[2],
                             READER_INIT(value, size));
}
