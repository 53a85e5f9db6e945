/* Sockets, and what waits in them. */
#include <limits.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "reach.h"

#define SERVER_PORT 80

static int at_port(__typeof__(bind) *call, int fd, int port)
{
    struct sockaddr_in place = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    return fd < 0 || call(fd, (void *)&place, sizeof(place)) ? -1 : fd;
}

static int open_bound(int type, int port)
{
    return at_port(bind, socket(AF_INET, type, 0), port);
}

static int open_listener(int backlog)
{
    int fd = open_bound(SOCK_STREAM, SERVER_PORT);
    return fd < 0 || listen(fd, backlog) ? -1 : fd;
}

static int dial(int type)
{
    return at_port(connect, socket(AF_INET, type, 0), SERVER_PORT);
}

/* Returns the size that was granted. */
static int resize(int fd, int option, int size)
{
    socklen_t length = sizeof(size);
    /* What is asked for is doubled. */
    if (setsockopt(fd, SOL_SOCKET, option, &(int){size / 2}, length))
        return -1;
    return getsockopt(fd, SOL_SOCKET, option, &size, &length) ? -1 : size;
}

KIND(unix_buffers)
{
    int ends[2];
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) ? -1 : fill(ends[1]);
}

KIND(tcp_buffers)
{
    if (!step && open_listener(INT_MAX) < 0)
        return -1;
    int fd = dial(SOCK_STREAM);
    return fd < 0 || fcntl(fd, F_SETFL, O_NONBLOCK) ? -1 : fill(fd);
}

/* A step is 128 of them. */
KIND(descriptors_in_flight)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(128 * sizeof(int))] = {0};
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof(control)};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){sizeof(control), SOL_SOCKET, SCM_RIGHTS};
    int ends[2];
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) ? -1 : (int)sendmsg(ends[0], &message, 0);
}

/* A step is a MiB. */
static int grow_buffer(int option, int step)
{
    int granted = resize(socket(AF_INET, SOCK_STREAM, 0), option, (step + 1) * MIB);
    return granted == (step + 1) * MIB ? 0 : granted == step * MIB ? stop("cut") : -1;
}

KIND(send_buffer)
{
    return grow_buffer(SO_SNDBUF, step);
}

KIND(receive_buffer)
{
    return grow_buffer(SO_RCVBUF, step);
}

/* With its overhead, a datagram takes 2 KiB of the 128. Those that arrive are the first that were sent. */
KIND(udp_queue)
{
    static int receiver;
    int payload[1280 / sizeof(int)] = {0};
    if (!step) {
        receiver = open_bound(SOCK_DGRAM | SOCK_NONBLOCK, SERVER_PORT);
        resize(receiver, SO_RCVBUF, 128 * KIB);
        for (int sender = dial(SOCK_DGRAM); *payload < 1000; ++*payload)
            if (write(sender, payload, sizeof(payload)) < 0)
                return -1;
    }
    if (read(receiver, payload, sizeof(payload)) < 0)
        return errno == EAGAIN ? stop("dropped") : -1;
    return *payload == step ? 0 : stop("disordered");
}

/* With its overhead, an acknowledgement takes 804 bytes of the 128 KiB. */
KIND(netlink_queue)
{
    static int fd;
    if (!step) {
        fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
        resize(fd, SO_RCVBUF, 128 * KIB);
    }
    struct nlmsghdr request = {
        .nlmsg_len = sizeof(request), .nlmsg_type = NLMSG_NOOP, .nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK};
    if (write(fd, &request, sizeof(request)) < 0)
        return stop("unsent");
    return (int)recv(fd, block, sizeof(block), MSG_PEEK);
}

/* One send has more requests than are answered, though the queue has room for all. */
KIND(netlink_requests)
{
    static int fd;
    static struct nlmsghdr requests[300];
    if (!step) {
        fd = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_ROUTE);
        resize(fd, SO_RCVBUF, MIB);
        for (size_t i = 0; i < sizeof(requests) / sizeof(*requests); i++)
            requests[i] = (struct nlmsghdr){sizeof(*requests), NLMSG_NOOP, NLM_F_REQUEST | NLM_F_ACK, 0, 0};
        if (write(fd, requests, sizeof(requests)) < 0 || read(fd, block, sizeof(block)) >= 0 ||
            errno != ENOBUFS)
            return stop("unreported");
    }
    return read(fd, block, sizeof(block)) < 0 ? stop("dropped") : 0;
}

static int is_connected(int fd)
{
    return !getpeername(fd, (struct sockaddr *)block, &(socklen_t){sizeof(struct sockaddr)});
}

static int queue_caller(int backlog, int step)
{
    static int listener;
    listener = step ? listener : open_listener(backlog);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (at_port(connect, fd, SERVER_PORT) < 0 && errno != EINPROGRESS)
        return -1;
    if (is_connected(fd))
        return 0;
    return accept(listener, NULL, NULL) < 0 || !is_connected(fd) ? -1 : stop("waits");
}

KIND(backlog_of_ten)
{
    return queue_caller(10, step);
}

KIND(backlog)
{
    return queue_caller(INT_MAX, step);
}

KIND(unix_backlog)
{
    struct sockaddr_un place = {AF_UNIX, "listener"};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (!step) {
        int listener = socket(AF_UNIX, SOCK_STREAM, 0);
        if (bind(listener, (void *)&place, sizeof(place)) || listen(listener, INT_MAX))
            return -1;
    }
    return connect(fd, (void *)&place, sizeof(place)) ? -1 : close(fd);
}

/* A step is a KiB, at a level that a Unix socket ignores. */
KIND(control_data)
{
    size_t size = (step + 1UL) * KIB;
    int ends[2];
    if (size > sizeof(block))
        return stop("unbounded");
    struct msghdr message = {
        .msg_control = memcpy(block, &(struct cmsghdr){.cmsg_len = size, .cmsg_level = SOL_IP}, CMSG_LEN(0)),
        .msg_controllen = size};
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) ? -1 : (int)sendmsg(ends[0], &message, 0);
}

/* Each client closes first, until the port of the oldest can be bound again. */
KIND(time_wait)
{
    static int listener, rival;
    const int oldest_port = 2000;
    if (!step) {
        listener = open_listener(1);
        rival = socket(AF_INET, SOCK_STREAM, 0);
    }
    int client = at_port(connect, open_bound(SOCK_STREAM, oldest_port + step), SERVER_PORT);
    if (client < 0 || close(client) || close(accept(listener, NULL, NULL)))
        return -1;
    return at_port(bind, rival, oldest_port) >= 0 ? stop("freed") : errno == EADDRINUSE ? 0 : -1;
}

KIND(multicast_groups)
{
    static int fd;
    fd = step ? fd : socket(AF_INET, SOCK_DGRAM, 0);
    struct ip_mreq request = {{htonl(0xef000001 + step)}, {htonl(INADDR_LOOPBACK)}};
    return setsockopt(fd, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request));
}

/* Under the relay, each has a mirror. */
KIND(host_sockets)
{
    return open_bound(SOCK_DGRAM, 2000 + step);
}

/* From flooded.py. A step is 64 KiB, and each waits a while for more than there should be. */
KIND(read_ahead)
{
    static int fd;
    fd = step ? fd : dial(SOCK_STREAM);
    int unread = 0;
    for (int tries = step < 4 ? 2000 : 20; tries && unread <= step * 64 * KIB; tries--)
        if (poll(NULL, 0, 10) || ioctl(fd, FIONREAD, &unread))
            return -1;
    if (unread > step * 64 * KIB)
        return 0;
    /* The rest was only waiting. */
    for (int i = 0; i < 16; i++)
        if (recv(fd, block, sizeof(block), MSG_WAITALL) != sizeof(block))
            return -1;
    return stop("waits");
}
