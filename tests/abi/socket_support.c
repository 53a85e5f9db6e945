#include "tests/abi/socket_support.h"

struct address ip(const char *text, int port)
{
    struct address address = {.room.ss_family = strchr(text, ':') ? AF_INET6 : AF_INET};
    bool v4 = address.any.sa_family == AF_INET;
    address.size = v4 ? sizeof(address.v4) : sizeof(address.v6);
    address.v4.sin_port = htons((uint16_t)port);
    CHECK_EQ(
        inet_pton(address.any.sa_family, text, v4 ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr), 1);
    if (!v4) {
        struct sockaddr_in6 loopback = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
        int probe = socket(AF_INET6, SOCK_DGRAM, 0);
        if (bind(probe, (struct sockaddr *)&loopback, sizeof(loopback)))
            SKIP("the loopback has no IPv6");
        close(probe);
    }
    return address;
}

struct address unix_name(const char *name)
{
    static pid_t test;
    struct address address = {.room.ss_family = AF_UNIX};
    char *path = address.local.sun_path;
    test = test ? test : getpid();
    int length = *name == '@' ? snprintf(path, sizeof(address.local.sun_path), "%s-csbx-%d", name, test)
                              : snprintf(path, sizeof(address.local.sun_path), "%s", name) + 1;
    if (*name == '@')
        *path = '\0';
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + (size_t)length);
    return address;
}

struct address own_address(int fd)
{
    struct address address = {.room = {0}, .size = sizeof(address.room)};
    CHECK_OK(getsockname(fd, &address.any, &address.size));
    return address;
}

struct address peer_address(int fd)
{
    struct address address = {.room = {0}, .size = sizeof(address.room)};
    CHECK_OK(getpeername(fd, &address.any, &address.size));
    return address;
}

int port_of(struct address address)
{
    return ntohs(address.v4.sin_port);
}

const char *text_of(struct address address)
{
    static char text[sizeof(address.room)];
    int family = address.any.sa_family;
    if (family == AF_UNIX)
        return memcpy(text, address.local.sun_path, sizeof(address.local.sun_path));
    return inet_ntop(family, family == AF_INET ? (void *)&address.v4.sin_addr : &address.v6.sin6_addr, text,
                     sizeof(text));
}

int make_socket(int family, int type)
{
    return (int)CHECK_OK(socket(family, type, 0));
}

int bind_to(int fd, struct address address)
{
    return bind(fd, &address.any, address.size);
}

int connect_to(int fd, struct address address)
{
    return connect(fd, &address.any, address.size);
}

ssize_t send_to(int fd, const char *text, struct address address)
{
    return sendto(fd, text, strlen(text), 0, &address.any, address.size);
}

int bound_socket(int type, struct address address)
{
    int fd = make_socket(address.any.sa_family, type);
    CHECK_OK(bind_to(fd, address));
    return fd;
}

int listening_socket(struct address address, int backlog)
{
    int fd = bound_socket(SOCK_STREAM, address);
    CHECK_OK(listen(fd, backlog));
    return fd;
}

struct connection connect_through(int listener)
{
    struct address address = own_address(listener);
    int client = make_socket(address.any.sa_family, SOCK_STREAM);
    CHECK_OK(connect_to(client, address));
    return (struct connection){client, (int)CHECK_OK(accept(listener, NULL, NULL))};
}

struct connection tcp_connection(void)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1);
    struct connection connection = connect_through(listener);
    close(listener);
    return connection;
}

struct connection unix_connection(int type)
{
    int ends[2];
    CHECK_OK(socketpair(AF_UNIX, type, 0, ends));
    return (struct connection){ends[0], ends[1]};
}

struct address refusing_address(void)
{
    return own_address(bound_socket(SOCK_STREAM, ip("127.0.0.1", 0)));
}

int get_option(int fd, int level, int name)
{
    int value = -1;
    CHECK_OK(getsockopt(fd, level, name, &value, &(socklen_t){sizeof(value)}));
    return value;
}

void set_option(int fd, int level, int name, int value)
{
    CHECK_OK(setsockopt(fd, level, name, &value, sizeof(value)));
}

void set_timeout(int fd, int name, int64_t timeout)
{
    struct timeval time = time_to_timeval(timeout);
    CHECK_OK(setsockopt(fd, SOL_SOCKET, name, &time, sizeof(time)));
}

const char *receive_text(int fd, size_t size, int flags)
{
    static char text[256];
    text[CHECK_OK(recv(fd, text, MIN(size, sizeof(text) - 1), flags))] = '\0';
    return text;
}

long fill_socket(int fd)
{
    long total = 0;
    for (ssize_t sent; (sent = send(fd, scratch, 4 * KIB, MSG_DONTWAIT)) >= 0;)
        total += sent;
    CHECK_EQ(errno, EAGAIN);
    return total;
}

void receive_message(int fd, size_t control_room, int flags, struct received *out)
{
    struct iovec text = {out->text, sizeof(out->text) - 1};
    memset(out, 0, sizeof(*out));
    out->header =
        (struct msghdr){&out->source, sizeof(out->source.room), &text, 1, out->control, control_room, 0};
    CHECK_OK(recvmsg(fd, &out->header, flags));
    out->header.msg_iov = NULL;
    out->source.size = out->header.msg_namelen;
}

const void *find_control(struct received *received, int level, int type)
{
    for (struct cmsghdr *item = CMSG_FIRSTHDR(&received->header); item;
         item = CMSG_NXTHDR(&received->header, item))
        if (item->cmsg_level == level && item->cmsg_type == type)
            return CMSG_DATA(item);
    return NULL;
}

ssize_t send_control(int fd, const char *text, int level, int type, const void *data, size_t size)
{
    _Alignas(struct cmsghdr) char control[2 * KIB] = "";
    struct cmsghdr header = {.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(mempcpy(control, &header, sizeof(header)), data, size);
    struct iovec payload = {(void *)text, strlen(text)};
    return sendmsg(fd, &(struct msghdr){NULL, 0, &payload, 1, control, CMSG_SPACE(size), 0}, 0);
}

ssize_t send_descriptor(int fd, const char *text, int passed)
{
    return send_control(fd, text, SOL_SOCKET, SCM_RIGHTS, &passed, sizeof(passed));
}

int receive_descriptor(int fd)
{
    struct received received;
    receive_message(fd, sizeof(received.control), 0, &received);
    const int *passed = find_control(&received, SOL_SOCKET, SCM_RIGHTS);
    CHECK(passed);
    return *passed;
}
