/* The options of SOL_SOCKET, and the lookup of an option in a socket's tables. */
#include "sentry/net/socket/options.h"

#include <string.h>

#include "sentry/net/link/interfaces.h"
#include "sentry/net/socket/filter.h"

#define MIN_SEND_BUFFER 4608
#define MAX_UNPRIVILEGED_PRIORITY 6

int option_put_number(struct buffer *out, int number)
{
    buffer_append(out, &number, sizeof(number));
    return 0;
}

int option_take_number(struct reader value, int *out)
{
    return reader_copy(&value, out, sizeof(*out)) ? 0 : -EINVAL;
}

static int get_error(struct socket *socket, struct buffer *out)
{
    return option_put_number(out, -socket_take_error(socket));
}

static int get_listening(struct socket *socket, struct buffer *out)
{
    return option_put_number(out, socket->listening);
}

static int get_send_low_water(struct socket *socket, struct buffer *out)
{
    return option_put_number(out, 1);
}

static int set_receive_low_water(struct caller *caller, struct socket *socket, struct reader value)
{
    int bytes, err = option_take_number(value, &bytes);
    if (!err)
        socket->settings.receive_low_water = bytes < 0 ? INT_MAX : MAX(bytes, 1);
    return err;
}

static int set_buffer(struct reader value, int minimum, int *size, bool *fixed)
{
    int asked, err = option_take_number(value, &asked);
    if (err)
        return err;
    int granted = 2 * (int)MIN((unsigned)asked, SOCKET_MAX_BUFFER);
    *size = MAX(granted, minimum);
    *fixed = true;
    return 0;
}

static int set_send_buffer(struct caller *caller, struct socket *socket, struct reader value)
{
    struct socket_settings *settings = &socket->settings;
    return set_buffer(value, MIN_SEND_BUFFER, &settings->send_buffer, &settings->send_buffer_fixed);
}

static int set_receive_buffer(struct caller *caller, struct socket *socket, struct reader value)
{
    struct socket_settings *settings = &socket->settings;
    return set_buffer(value, SOCKET_MIN_RECEIVE_BUFFER, &settings->receive_buffer,
                      &settings->receive_buffer_fixed);
}

/* For options that take CAP_NET_ADMIN over the host's namespace, which no guest has. */
static int refuse(struct caller *caller, struct socket *socket, struct reader value)
{
    return -EPERM;
}

static bool may_steer_traffic(const struct caller *caller)
{
    return creds_capable(&caller->creds, CAP_NET_RAW) || creds_capable(&caller->creds, CAP_NET_ADMIN);
}

/* A mark stays inside the sandbox, as on Linux it stays inside a network namespace. */
static int set_mark(struct caller *caller, struct socket *socket, struct reader value)
{
    int mark, err = option_take_number(value, &mark);
    if (err || !may_steer_traffic(caller))
        return err ? err : -EPERM;
    socket->settings.mark = mark;
    return 0;
}

static int set_priority(struct caller *caller, struct socket *socket, struct reader value)
{
    int priority, err = option_take_number(value, &priority);
    if (err || ((unsigned)priority > MAX_UNPRIVILEGED_PRIORITY && !may_steer_traffic(caller)))
        return err ? err : -EPERM;
    socket->settings.priority = priority;
    return 0;
}

/* SO_TIMESTAMP and SO_TIMESTAMPNS are one switch, and the last to be set chooses the unit. */
static int set_timestamps(struct socket *socket, struct reader value, bool nanoseconds)
{
    int on, err = option_take_number(value, &on);
    if (err)
        return err;
    socket->settings.timestamp = on && !nanoseconds;
    socket->settings.timestamp_nanoseconds = on && nanoseconds;
    socket->stamps_arrivals |= !!on;
    return 0;
}

static int set_coarse_timestamps(struct caller *caller, struct socket *socket, struct reader value)
{
    return set_timestamps(socket, value, false);
}

static int set_fine_timestamps(struct caller *caller, struct socket *socket, struct reader value)
{
    return set_timestamps(socket, value, true);
}

static int get_linger(struct socket *socket, struct buffer *out)
{
    buffer_append(out, &socket->settings.linger, sizeof(struct linger));
    return 0;
}

static int set_linger(struct caller *caller, struct socket *socket, struct reader value)
{
    struct linger linger;
    if (!reader_copy(&value, &linger, sizeof(linger)))
        return -EINVAL;
    socket->settings.linger.l_onoff = !!linger.l_onoff;
    if (linger.l_onoff)
        socket->settings.linger.l_linger = linger.l_linger;
    return 0;
}

static int put_timeout(struct buffer *out, int64_t timeout)
{
    struct timeval time = time_to_timeval(timeout);
    buffer_append(out, &time, sizeof(time));
    return 0;
}

static int take_timeout(struct reader value, int64_t *out)
{
    struct timeval time;
    if (!reader_copy(&value, &time, sizeof(time)))
        return -EINVAL;
    if (time.tv_usec < 0 || time.tv_usec >= SECOND / MICROSECOND)
        return -EDOM;
    /* A negative time means not to wait at all. */
    int64_t timeout = time.tv_sec < 0 ? 1 : time_from_timeval(time);
    *out = timeout == TIME_NEVER ? 0 : timeout;
    return 0;
}

static int get_send_timeout(struct socket *socket, struct buffer *out)
{
    return put_timeout(out, socket->settings.send_timeout);
}

static int set_send_timeout(struct caller *caller, struct socket *socket, struct reader value)
{
    return take_timeout(value, &socket->settings.send_timeout);
}

static int get_receive_timeout(struct socket *socket, struct buffer *out)
{
    return put_timeout(out, socket->settings.receive_timeout);
}

static int set_receive_timeout(struct caller *caller, struct socket *socket, struct reader value)
{
    return take_timeout(value, &socket->settings.receive_timeout);
}

static int get_peer_credentials(struct socket *socket, struct buffer *out)
{
    struct ucred peer = {0, (uid_t)-1, (gid_t)-1};
    if (socket->peer_pid)
        peer = (struct ucred){socket->peer_pid, socket->peer_creds.user.effective,
                              socket->peer_creds.group.effective};
    buffer_append(out, &peer, sizeof(peer));
    return 0;
}

static int get_peer_groups(struct socket *socket, struct buffer *out)
{
    const struct groups *groups = socket->peer_creds.groups;
    if (groups)
        buffer_append(out, groups->ids, groups->count * sizeof(*groups->ids));
    return socket->peer_pid ? 0 : -ENODATA;
}

static int get_device(struct socket *socket, struct buffer *out)
{
    const struct net_interface *interface = interface_by_index((uint32_t)socket->settings.device);
    if (interface)
        buffer_append(out, interface->name, strlen(interface->name) + 1);
    return 0;
}

static int bind_to_device(const struct caller *caller, struct socket *socket, int index)
{
    if (socket->settings.device && !creds_capable(&caller->creds, CAP_NET_RAW))
        return -EPERM;
    if (index < 0)
        return -EINVAL;
    socket->settings.device = index;
    return 0;
}

static int set_device_index(struct caller *caller, struct socket *socket, struct reader value)
{
    int index, err = option_take_number(value, &index);
    return err ? err : bind_to_device(caller, socket, index);
}

static int set_device(struct caller *caller, struct socket *socket, struct reader value)
{
    char name[IF_NAMESIZE] = "";
    reader_copy(&value, name, MIN(value.size, sizeof(name) - 1));
    const struct net_interface *interface = interface_by_name(name);
    if (*name && !interface)
        return -ENODEV;
    return bind_to_device(caller, socket, interface ? (int)interface->index : 0);
}

#define FIELD(name, field) OPTION_FIELD(SOL_SOCKET, name, struct socket, field)
#define FLAG(name, field) OPTION_FLAG(SOL_SOCKET, name, struct socket, settings.field)

static const struct socket_option common_options[] = {
    {FIELD(SO_DOMAIN, family)},
    {FIELD(SO_TYPE, type)},
    {FIELD(SO_PROTOCOL, protocol)},
    {FLAG(SO_REUSEADDR, reuse_address)},
    {FLAG(SO_REUSEPORT, reuse_port)},
    {FLAG(SO_KEEPALIVE, keepalive)},
    {FLAG(SO_BROADCAST, broadcast)},
    {FLAG(SO_OOBINLINE, urgent_inline)},
    {FLAG(SO_PASSCRED, pass_credentials)},
    {FLAG(SO_TIMESTAMP, timestamp), .set = set_coarse_timestamps},
    {FLAG(SO_TIMESTAMPNS, timestamp_nanoseconds), .set = set_fine_timestamps},
    {FLAG(SO_DONTROUTE, dont_route)},
    {FLAG(SO_NO_CHECK, no_checksum)},
    {FLAG(SO_PRIORITY, priority), .set = set_priority},
    {FLAG(SO_BINDTOIFINDEX, device), .set = set_device_index},
    {FIELD(SO_MARK, settings.mark), .set = set_mark},
    {FLAG(SO_RCVMARK, report_mark)},
    {FLAG(SO_LOCK_FILTER, filter_locked), .set = socket_filter_lock},
    {SOL_SOCKET, SO_ATTACH_FILTER, .get = socket_filter_get, .set = socket_filter_attach},
    {SOL_SOCKET, SO_DETACH_FILTER, .set = socket_filter_detach},
    {FIELD(SO_RCVLOWAT, settings.receive_low_water), .set = set_receive_low_water},
    {FIELD(SO_SNDBUF, settings.send_buffer), .set = set_send_buffer},
    {FIELD(SO_RCVBUF, settings.receive_buffer), .set = set_receive_buffer},
    {SOL_SOCKET, SO_SNDBUFFORCE, .set = refuse},
    {SOL_SOCKET, SO_RCVBUFFORCE, .set = refuse},
    {SOL_SOCKET, SO_ERROR, .get = get_error},
    {SOL_SOCKET, SO_ACCEPTCONN, .get = get_listening},
    {SOL_SOCKET, SO_SNDLOWAT, .get = get_send_low_water},
    {SOL_SOCKET, SO_PEERCRED, .get = get_peer_credentials},
    {SOL_SOCKET, SO_PEERGROUPS, .get = get_peer_groups},
    {SOL_SOCKET, SO_LINGER, .get = get_linger, .set = set_linger},
    {SOL_SOCKET, SO_SNDTIMEO, .get = get_send_timeout, .set = set_send_timeout},
    {SOL_SOCKET, SO_RCVTIMEO, .get = get_receive_timeout, .set = set_receive_timeout},
    {SOL_SOCKET, SO_BINDTODEVICE, .get = get_device, .set = set_device},
    {0},
};

/* Returns -ENOPROTOOPT if the socket lacks the option, and -EOPNOTSUPP if it lacks the whole level. */
static int find_option(const struct socket *socket, int level, int name, const struct socket_option **out)
{
    int err = -EOPNOTSUPP;
    if (level == SOL_IPV6 && socket->family != AF_INET6)
        return err;
    const struct socket_option *const *next = socket->ops->options;
    for (const struct socket_option *table = common_options; table; table = next ? *next++ : NULL) {
        for (*out = table; (*out)->name && table->level == level; ++*out) {
            if ((*out)->name == name)
                return 0;
            err = -ENOPROTOOPT;
        }
    }
    return err;
}

static int *field_of(struct socket *socket, const struct socket_option *option)
{
    return (int *)(void *)((char *)socket + option->offset);
}

int socket_get_option(struct socket *socket, int level, int name, struct buffer *out)
{
    const struct socket_option *option;
    int err = find_option(socket, level, name, &option);
    if (err)
        return err;
    if (option->get)
        err = option->get(socket, out);
    else
        err = option->offset ? option_put_number(out, *field_of(socket, option)) : -ENOPROTOOPT;
    return !err && out->failed ? -ENOMEM : err;
}

static int set_field(struct socket *socket, const struct socket_option *option, struct reader value)
{
    int number;
    if (option->level == SOL_IP && value.size < sizeof(number))
        number = reader_u8(&value);
    else if (option_take_number(value, &number))
        return -EINVAL;

    if (!option->minimum && !option->maximum)
        number = !!number;
    else if (number < option->minimum || number > option->maximum)
        return -EINVAL;
    *field_of(socket, option) = number == -1 ? option->when_unset : number;
    return 0;
}

int socket_set_option(struct caller *caller, struct socket *socket, int level, int name, struct reader value)
{
    const struct socket_option *option;
    int err = find_option(socket, level, name, &option);
    if (err)
        return socket->family == AF_UNIX ? err : -ENOPROTOOPT;
    if (option->set)
        err = option->set(caller, socket, value);
    else
        err = option->writable ? set_field(socket, option, value) : -ENOPROTOOPT;
    if (!err && socket->ops->configure)
        socket->ops->configure(socket);
    return err;
}
