/* What socket options make the sentry hold. */
#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <poll.h>
#include <sys/socket.h>

#include "reach.h"

/* Returns a socket that is bound to a port of the loopback, and sets `place` to that. */
static int open_bound(int type, struct sockaddr_in *place)
{
    int fd = socket(AF_INET, type, 0);
    *place = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (bind(fd, (void *)place, sizeof(*place)) ||
        getsockname(fd, (void *)place, &(socklen_t){sizeof(*place)}))
        return -1;
    return fd;
}

static int attach_filter(int count)
{
    static struct sock_filter code[2 * BPF_MAXINSNS];
    code[count - 1].code = BPF_RET;
    struct sock_fprog program = {(unsigned short)count, code};
    return setsockopt(socket(AF_INET, SOCK_DGRAM, 0), SOL_SOCKET, SO_ATTACH_FILTER, &program,
                      sizeof(program));
}

/* A step is 1,024 instructions. */
KIND(filter_length)
{
    return attach_filter(step < 4 ? (step + 1) * 1024 : BPF_MAXINSNS + 1);
}

KIND(socket_filters)
{
    return attach_filter(BPF_MAXINSNS);
}

KIND(udp_segments)
{
    struct sockaddr_in place;
    int fd = open_bound(SOCK_DGRAM, &place);
    if (setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){1}, sizeof(int)))
        return stop("unset");
    return sendto(fd, block, (size_t)step + 1, 0, (void *)&place, sizeof(place)) < 0 ? -1 : close(fd);
}

KIND(deferred_connections)
{
    static struct sockaddr_in place;
    static int listener;
    if (!step) {
        listener = open_bound(SOCK_STREAM, &place);
        if (setsockopt(listener, SOL_TCP, TCP_DEFER_ACCEPT, &(int){100}, sizeof(int)) || listen(listener, 10))
            return -1;
    }
    if (connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&place, sizeof(place)))
        return -1;
    return poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) ? stop("acceptable") : 0;
}
