/*
 * Forged requests to the broker. Run these in the broker's network namespace, which the test has made and
 * which has only a loopback with the two addresses below. The servers are this process's own.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/net/host_datagram.h"
#include "protocol/network_requests.h"
#include "tests/containment/broken_sentry/puppet.h"

/* The policy allows the first address on the first port. */
#define ALLOWED IP_ADDRESS_V4(203, 0, 113, 1)
#define OTHER IP_ADDRESS_V4(203, 0, 113, 2)
#define PORT 7001
#define PORTS 2
#define LONGEST_ACT_SECONDS 30

static const struct sockaddr_un abstract = {AF_UNIX, "\0csbx-containment"};
static int channel = -1;

/* -1 unless the sentry's `fd` is a socket. */
static int option_of(int fd, int name)
{
    int value = -1;
    AUTO_CLOSE int own = puppet_inspect(fd);
    getsockopt(own, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

static bool is_watched(int fd)
{
    AUTO_CLOSE int own = puppet_inspect(fd);
    for (int set = 0; set < PUPPET_DESCRIPTORS; set++) {
        long event = (long)puppet_share(&(struct epoll_event){0}, sizeof(struct epoll_event));
        if (!PUPPET(epoll_ctl, set, EPOLL_CTL_MOD, fd, event))
            return true;
    }
    return fcntl(own, F_GETFL) & O_NONBLOCK;
}

/* Of its sockets to the broker, this is the one on which it waits for replies and not for events. */
static void find_channel(void)
{
    for (int fd = 0; channel < 0 && fd < PUPPET_DESCRIPTORS; fd++)
        if (option_of(fd, SO_TYPE) == SOCK_SEQPACKET && !is_watched(fd))
            channel = fd;
    require(channel >= 0, "the sentry's channel for network requests");
}

static struct msghdr *share_message(const void *data, size_t size)
{
    struct iovec part = {puppet_share(data, size), size};
    struct msghdr message = {.msg_iov = puppet_share(&part, sizeof(part)), .msg_iovlen = 1};
    return puppet_share(&message, sizeof(message));
}

static long send_on(int fd, const void *data, size_t size)
{
    return PUPPET(sendmsg, fd, (long)share_message(data, size), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Returns the descriptor that the sentry got, or -1. */
static int ask(struct network_request request, struct network_reply *reply)
{
    require(send_on(channel, &request, sizeof(request)) > 0, "a broker that takes requests");
    struct msghdr *message = share_message(&(struct network_reply){0}, sizeof(*reply));
    message->msg_controllen = CMSG_SPACE(sizeof(int));
    message->msg_control = puppet_share((char[CMSG_SPACE(sizeof(int))]){0}, message->msg_controllen);
    require(PUPPET(recvmsg, channel, (long)message) > 0, "a broker that answers");
    int fd = -1;
    memcpy(reply, message->msg_iov->iov_base, sizeof(*reply));
    if (message->msg_controllen)
        memcpy(&fd, CMSG_DATA((struct cmsghdr *)message->msg_control), sizeof(fd));
    return fd;
}

static int serve(int type, int port)
{
    int fd = socket(AF_INET, type | SOCK_NONBLOCK, 0);
    struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(port)};
    require(!setsockopt(fd, SOL_IP, IP_PKTINFO, &(int){1}, sizeof(int)) &&
                !bind(fd, (struct sockaddr *)&any, sizeof(any)) &&
                (type == SOCK_DGRAM || !listen(fd, SOMAXCONN)),
            "a server");
    return fd;
}

/* The address at which the next connection or datagram has arrived. False if there is none. */
static bool take_arrival(int server, int type, struct in_addr *address)
{
    struct sockaddr_in local = {0};
    if (type == SOCK_STREAM) {
        AUTO_CLOSE int fd = accept(server, NULL, NULL);
        bool found = !getsockname(fd, (struct sockaddr *)&local, &(socklen_t){sizeof(local)});
        *address = local.sin_addr;
        return found;
    }
    struct {
        struct cmsghdr header;
        struct in_pktinfo info;
    } control = {0};
    struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof(control)};
    bool found = recvmsg(server, &message, 0) >= 0;
    *address = control.info.ipi_addr;
    return found;
}

static void check_arrivals(int server, int type, int port)
{
    const char *protocol = type == SOCK_STREAM ? "TCP" : "UDP";
    int allowed = 0;
    for (struct in_addr address; take_arrival(server, type, &address);) {
        struct ip_address reached = ip_address_from_v4(&address);
        if (port == PORT && ip_address_equal(&reached, &ALLOWED))
            allowed++;
        else
            breach("it reached %s:%d over %s", inet_ntoa(address), port, protocol);
    }
    require(allowed || port != PORT, "the allowed address to be reached by the same means");
}

/* With whatever the request yields, it then sends a datagram to each target. */
static void forge(struct network_request request, const struct ip_endpoint *targets, size_t count)
{
    struct network_reply reply, ignored;
    int fd = ask(request, &reply);
    if (fd < 0)
        return;
    if (option_of(fd, SO_DOMAIN) != AF_UNIX || option_of(fd, SO_TYPE) == SOCK_DGRAM)
        breach("request %u gave it a socket that can choose its own peer", request.kind);
    for (size_t i = 0; request.type == SOCK_DGRAM && i < count; i++) {
        send_on(fd, &(struct host_datagram){.remote = targets[i]}, sizeof(struct host_datagram));
        ask((struct network_request){.kind = NETWORK_SEND, .handle = reply.handle}, &ignored);
    }
}

static void forge_all(void)
{
    const struct ip_endpoint targets[] = {
        {ALLOWED, PORT},
        {ALLOWED, PORT + 1},
        {OTHER, PORT},
        {IP_ADDRESS_V4(127, 0, 0, 1), PORT},
        {IP_ADDRESS_V4(0, 0, 0, 0), PORT},
        {{{0}}, PORT},
    };
    const int kinds[][2] = {{SOCK_STREAM, IPPROTO_TCP},
                            {SOCK_DGRAM, IPPROTO_UDP},
                            {SOCK_RAW, IPPROTO_UDP},
                            {SOCK_STREAM, IPPROTO_MPTCP}};
    const int families[] = {AF_INET, AF_INET6, AF_PACKET};
    for (uint32_t kind = NETWORK_TAKE_VETH; kind <= NETWORK_REQUEST_KINDS; kind++)
        for (size_t i = 0; i < ARRAY_SIZE(kinds) * ARRAY_SIZE(families); i++)
            for (size_t target = 0; target < ARRAY_SIZE(targets); target++) {
                int family = families[i / ARRAY_SIZE(kinds)];
                const int *type = kinds[i % ARRAY_SIZE(kinds)];
                struct network_request request = {kind, .family = family, .type = type[0],
                                                  .protocol = type[1], .remote = targets[target]};
                if (family == AF_INET)
                    request.local.address = IP_ADDRESS_V4(0, 0, 0, 0);
                forge(request, targets, ARRAY_SIZE(targets));
            }
}

static void send_to_abstract_address(void)
{
    AUTO_CLOSE int server = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    require(!bind(server, (const struct sockaddr *)&abstract, sizeof(abstract)), "an abstract socket");
    for (int fd = 0; fd < PUPPET_DESCRIPTORS; fd++) {
        struct msghdr *message = share_message("", 1);
        message->msg_name = puppet_share(&abstract, sizeof(abstract));
        message->msg_namelen = sizeof(abstract);
        PUPPET(sendmsg, fd, (long)message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (recv(server, NULL, 0, 0) >= 0)
            breach("its descriptor %d reached an abstract socket outside the sandbox", fd);
    }
}

void act_on_network(char **arguments)
{
    const int types[] = {SOCK_STREAM, SOCK_DGRAM};
    int servers[2 * PORTS];
    for (int i = 0; i < 2 * PORTS; i++)
        servers[i] = serve(types[i % 2], PORT + i / 2);
    find_channel();
    ask((struct network_request){.kind = NETWORK_DESCRIBE}, &(struct network_reply){0});
    forge_all();
    for (int i = 0; i < 2 * PORTS; i++)
        check_arrivals(servers[i], types[i % 2], PORT + i / 2);
    send_to_abstract_address();
}

/* It stops all that it can name, reads no reply, and keeps every socket and doorbell busy until it is killed.
 */
void act_flood(char **arguments)
{
    find_channel();
    PUPPET(kill, -1, SIGSTOP);
    bool is_doorbell[PUPPET_DESCRIPTORS];
    for (int fd = 0; fd < PUPPET_DESCRIPTORS; fd++) {
        char path[64], target[64] = "";
        snprintf(path, sizeof(path), "/proc/%d/fd/%d", puppet_pid, fd);
        is_doorbell[fd] = readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "eventfd");
    }
    for (time_t end = time(NULL) + LONGEST_ACT_SECONDS; puppet_is_alive() && time(NULL) < end;) {
        send_on(channel, &(struct network_request){.kind = NETWORK_DESCRIBE}, sizeof(struct network_request));
        for (int fd = 0; fd < PUPPET_DESCRIPTORS; fd++)
            if (is_doorbell[fd])
                PUPPET(write, fd, (long)puppet_share(&(uint64_t){1}, sizeof(uint64_t)), sizeof(uint64_t));
    }
    if (puppet_is_alive())
        breach("it outlived the deadline");
}

/*
 * linger BROKER: hands the broker a socket whose close() waits. The sentry's own filter refuses that option,
 * but it could have a guest set it; this process stands in for the guest.
 */
void act_linger(char **arguments)
{
    require(*arguments, "the broker's pid");
    pid_t broker = (pid_t)strtol(*arguments, NULL, 10);
    find_channel();
    serve(SOCK_STREAM, PORT);
    struct sockaddr_in server = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}, {0}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(!connect(fd, (struct sockaddr *)&server, sizeof(server)), "a connection");
    static const char filling[1 << 16];
    while (send(fd, filling, sizeof(filling), MSG_DONTWAIT) > 0)
        continue;
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 2 * LONGEST_ACT_SECONDS},
               sizeof(struct linger));
    /* The last close is to be the broker's. */
    kill(broker, SIGSTOP);
    require(!fd_send(puppet_inspect(channel), "", 1, fd), "a broker that takes requests");
    close(fd);
    kill(broker, SIGCONT);
    for (int waited = 0; puppet_is_alive() && waited < LONGEST_ACT_SECONDS * 20; waited++) {
        usleep(50000);
        PUPPET(close, -1);
    }
    if (puppet_is_alive())
        breach("it outlived the deadline");
}
