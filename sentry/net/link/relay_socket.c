/* Operations on a relay socket: directly on the host socket, or by request to the broker that keeps it. */
#include "sentry/net/link/relay_socket.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/net/link/broker_client.h"

static size_t socket_count;

static struct network_request request_about(const struct relay_socket *socket, enum network_request_kind kind)
{
    return (struct network_request){.kind = kind, .handle = socket->handle};
}

/* Takes over `fd`, the result of broker_open(), which may be -errno. */
static int adopt(int fd, const struct network_reply *reply, struct relay_socket *out)
{
    if (fd < 0)
        return fd;
    *out = (struct relay_socket){.watch.fd = fd, .handle = reply->handle, .local = reply->local};
    if (++socket_count <= RELAY_MAX_SOCKETS)
        return 0;
    relay_socket_close(out, false);
    return -ENOBUFS;
}

int relay_socket_open(struct network_request request, int attached, struct relay_socket *out)
{
    struct network_reply reply;
    return adopt(broker_open(request, attached, &reply), &reply, out);
}

int relay_socket_accept(const struct relay_socket *listener, struct relay_socket *out,
                        struct ip_endpoint *remote)
{
    struct network_reply reply = {0};
    int fd = listener->handle ? broker_open(request_about(listener, NETWORK_ACCEPT), -1, &reply)
                              : host_socket_accept(listener->watch.fd, &reply.remote);
    if (fd >= 0 && !listener->handle)
        host_socket_local(fd, &reply.local);
    *remote = reply.remote;
    return adopt(fd, &reply, out);
}

void relay_socket_close(struct relay_socket *socket, bool abort)
{
    if (socket->watch.ready)
        loop_remove(&socket->watch);
    if (socket->handle || abort)
        broker_tell(request_about(socket, abort ? NETWORK_ABORT : NETWORK_RELEASE),
                    socket->handle ? -1 : socket->watch.fd);
    fd_close(&socket->watch.fd);
    socket_count--;
}

void relay_socket_set(const struct relay_socket *socket, struct host_option option)
{
    struct network_request request = request_about(socket, NETWORK_SET_OPTION);
    request.option = option;
    if (socket->handle)
        broker_tell(request, -1);
    else
        host_socket_set(socket->watch.fd, option);
}

int relay_socket_take_error(const struct relay_socket *socket)
{
    return socket->handle ? -broker_tell(request_about(socket, NETWORK_TAKE_ERROR), -1)
                          : host_socket_take_error(socket->watch.fd);
}

size_t relay_socket_measure(const struct relay_socket *socket, struct tcp_info *info)
{
    if (!socket->handle)
        return host_socket_measure(socket->watch.fd, info);
    struct network_status status;
    if (broker_ask(request_about(socket, NETWORK_MEASURE), -1, &status))
        return 0;
    *info = status.info;
    int in_pair = 0;
    ioctl(socket->watch.fd, SIOCOUTQ, &in_pair);
    return status.unacknowledged + (size_t)in_pair;
}

bool relay_socket_take_signals(const struct relay_socket *socket, size_t maximum)
{
    char signals[KIB];
    return read(socket->watch.fd, signals, MIN(maximum, sizeof(signals))) > 0;
}
