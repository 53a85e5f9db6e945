/* Socket filters. */
#include <linux/filter.h>

#include "tests/abi/socket_support.h"

#define UDP_HEADER_BYTES 8
#define RETURN(value) BPF_STMT(BPF_RET | BPF_K, value)
#define KEEP_ALL RETURN(UINT32_MAX)
#define ATTACH(fd, ...) \
    attach(fd, (struct sock_filter[]){__VA_ARGS__}, ARRAY_SIZE(((struct sock_filter[]){__VA_ARGS__})))
/* Keeps the packets that have `value` at `offset`. */
#define MATCH(width, offset, value) \
    BPF_STMT(BPF_LD | BPF_ABS | (width), (uint32_t)(offset)), BPF_JUMP(BPF_JMP | BPF_JEQ, value, 0, 1), \
        KEEP_ALL, RETURN(0)

static int attach(int fd, struct sock_filter *code, size_t count)
{
    struct sock_fprog program = {(unsigned short)count, code};
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

static int detach(int fd)
{
    return setsockopt(fd, SOL_SOCKET, SO_DETACH_FILTER, &(int){0}, sizeof(int));
}

TEST(a_filter_drops_and_cuts_udp_datagrams)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    CHECK_OK(ATTACH(fd, MATCH(BPF_B, UDP_HEADER_BYTES, 'y')));
    CHECK_OK(send_to(fd, "no", own_address(fd)));
    CHECK_OK(send_to(fd, "", own_address(fd)));
    CHECK_OK(send_to(fd, "yes", own_address(fd)));
    CHECK_STR(receive_text(fd, 9, 0), "yes");
    CHECK_OK(ATTACH(fd, RETURN(UDP_HEADER_BYTES + 2)));
    CHECK_OK(send_to(fd, "long", own_address(fd)));
    CHECK_STR(receive_text(fd, 9, 0), "lo");
    CHECK_OK(detach(fd));
    CHECK_OK(send_to(fd, "long", own_address(fd)));
    CHECK_STR(receive_text(fd, 9, 0), "long");
    CHECK_ERRNO(detach(fd), ENOENT);
}

TEST(a_filter_reads_the_ip_and_udp_headers)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0)),
        other = bound_socket(SOCK_DGRAM, ip("127.0.0.2", 0));
    CHECK_OK(ATTACH(fd, MATCH(BPF_W, SKF_NET_OFF + 12, INADDR_LOOPBACK + 1)));
    CHECK_OK(send_to(fd, "own", own_address(fd)));
    CHECK_OK(send_to(other, "by address", own_address(fd)));
    CHECK_STR(receive_text(fd, 99, 0), "by address");
    CHECK_OK(ATTACH(fd, MATCH(BPF_H, 2, port_of(own_address(fd)))));
    CHECK_OK(send_to(other, "by port", own_address(fd)));
    CHECK_STR(receive_text(fd, 99, 0), "by port");
    CHECK_OK(ATTACH(fd, MATCH(BPF_W, SKF_AD_OFF + SKF_AD_PROTOCOL, 0x800)));
    CHECK_OK(send_to(other, "by protocol", own_address(fd)));
    CHECK_STR(receive_text(fd, 99, 0), "by protocol");
}

TEST(a_filter_sees_the_payload_of_a_unix_datagram)
{
    struct connection pair = unix_connection(SOCK_DGRAM);
    CHECK_OK(ATTACH(pair.server, MATCH(BPF_B, 0, 'y')));
    CHECK_EQ(send_descriptor(pair.client, "no", make_pipe(0).reader), 2);
    write_text(pair.client, "yes");
    CHECK_STR(receive_text(pair.server, 9, 0), "yes");
}

TEST(a_listeners_filter_holds_connections_off)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1),
        fd = make_socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK);
    CHECK_OK(ATTACH(listener, RETURN(0)));
    CHECK_ERRNO(connect_to(fd, own_address(listener)), EINPROGRESS);
    linger();
    CHECK_EQ(events_now(listener, POLLIN), 0);
    CHECK_OK(detach(listener));
    await_events(listener, POLLIN);
}

TEST(tcp_data_that_a_filter_drops_arrives_once_it_is_gone)
{
    struct connection pair = tcp_connection();
    write_text(pair.client, "before");
    await_events(pair.server, POLLIN);
    CHECK_OK(ATTACH(pair.server, RETURN(0)));
    write_text(pair.client, "after");
    CHECK_OK(shutdown(pair.client, SHUT_WR));
    CHECK_STR(receive_text(pair.server, 99, 0), "before");
    CHECK_ERRNO(recv(pair.server, scratch, 9, MSG_DONTWAIT), EAGAIN);
    CHECK_OK(detach(pair.server));
    CHECK_STR(receive_text(pair.server, 99, 0), "after");
}

TEST(an_accepted_socket_has_its_listeners_filter)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 1);
    CHECK_OK(ATTACH(listener, BPF_STMT(BPF_LD | BPF_LEN, 0), KEEP_ALL));
    struct connection pair = connect_through(listener);
    CHECK_OK(close(listener));
    struct sock_filter code[2];
    socklen_t count = 0;
    CHECK_OK(getsockopt(pair.server, SOL_SOCKET, SO_GET_FILTER, NULL, &count));
    CHECK_EQ(count, 2);
    CHECK_ERRNO(getsockopt(pair.server, SOL_SOCKET, SO_GET_FILTER, code, &(socklen_t){1}), EINVAL);
    CHECK_OK(getsockopt(pair.server, SOL_SOCKET, SO_GET_FILTER, code, &count));
    CHECK_EQ(code[1].k, UINT32_MAX);
    write_text(pair.client, "kept");
    CHECK_STR(receive_text(pair.server, 9, 0), "kept");
}

TEST(a_locked_filter_stays)
{
    int fd = make_socket(AF_INET, SOCK_DGRAM);
    CHECK_OK(ATTACH(fd, KEEP_ALL));
    set_option(fd, SOL_SOCKET, SO_LOCK_FILTER, 1);
    CHECK_ERRNO(ATTACH(fd, RETURN(0)), EPERM);
    CHECK_ERRNO(detach(fd), EPERM);
    CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_LOCK_FILTER, &(int){0}, sizeof(int)), EPERM);
}

TEST(a_malformed_or_overlong_filter_is_refused)
{
    int fd = make_socket(AF_INET, SOCK_DGRAM);
    static struct sock_filter overlong[BPF_MAXINSNS + 1];
    overlong[BPF_MAXINSNS] = (struct sock_filter)KEEP_ALL;
    CHECK_EQ(attach(fd, overlong, ARRAY_SIZE(overlong)), -1);
    CHECK_ERRNO(attach(fd, overlong, 0), EINVAL);
    CHECK_ERRNO(attach(fd, NULL, 1), EINVAL);
    CHECK_ERRNO(attach(fd, bad_address, 1), EFAULT);
    CHECK_ERRNO(ATTACH(fd, BPF_STMT(BPF_LD | BPF_LEN, 0)), EINVAL);
    CHECK_ERRNO(ATTACH(fd, BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 5, 0), KEEP_ALL), EINVAL);
    CHECK_ERRNO(ATTACH(fd, MATCH(BPF_W, SKF_AD_OFF + 1000, 0)), EINVAL);
    CHECK_ERRNO(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, scratch, 4), EINVAL);
    CHECK_ERRNO(detach(fd), ENOENT);
}
