/* UDP on the loopback. */
#include <time.h>

#include <linux/errqueue.h>
#include <linux/sockios.h>
#include <netinet/udp.h>

#include "tests/abi/socket_support.h"

/* The server is bound, and the client connected to it. */
static struct connection udp_pair(const char *host)
{
    int server = bound_socket(SOCK_DGRAM, ip(host, 0));
    int client = make_socket(own_address(server).any.sa_family, SOCK_DGRAM);
    CHECK_OK(connect_to(client, own_address(server)));
    return (struct connection){client, server};
}

/* A socket holds the port, but takes datagrams only from itself. */
static struct address refusing_port(void)
{
    int holder = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    CHECK_OK(connect_to(holder, own_address(holder)));
    return own_address(holder);
}

TEST(datagrams_keep_their_bounds_and_their_source)
{
    for (const char *const *host = (const char *const[]){"127.0.0.1", "::1", NULL}; *host; host++) {
        struct connection pair = udp_pair(*host);
        struct received received;
        write_text(pair.client, "one");
        CHECK_EQ(send(pair.client, "", 0, 0), 0);
        write_text(pair.client, "three");
        receive_message(pair.server, 0, 0, &received);
        CHECK_STR(received.text, "one");
        CHECK_STR(text_of(received.source), *host);
        CHECK_EQ(port_of(received.source), port_of(own_address(pair.client)));
        CHECK_STR(receive_text(pair.server, 9, 0), "");
        CHECK_EQ(recv(pair.server, scratch, 2, MSG_PEEK | MSG_TRUNC), 5);
        CHECK_EQ(bytes_waiting(pair.server), 5);
        CHECK_STR(receive_text(pair.server, 2, 0), "th");
        CHECK_ERRNO(recv(pair.server, scratch, 9, MSG_DONTWAIT), EAGAIN);
    }
}

TEST(what_cannot_be_sent_says_why)
{
    int fd = make_socket(AF_INET, SOCK_DGRAM);
    CHECK_ERRNO(send(fd, "x", 1, 0), EDESTADDRREQ);
    CHECK_ERRNO(send_to(fd, "x", ip("127.0.0.1", 0)), EINVAL);
    CHECK_ERRNO(send_to(fd, "x", ip("127.255.255.255", port_of(refusing_port()))), EACCES);
    CHECK_ERRNO(listen(fd, 1), EOPNOTSUPP);
    struct connection pair = udp_pair("127.0.0.1");
    CHECK_ERRNO(send(pair.client, scratch, 65508, 0), EMSGSIZE);
    CHECK_ERRNO(send(pair.client, "x", 1, MSG_OOB), EOPNOTSUPP);
    CHECK_EQ(send(pair.client, scratch, 65507, 0), 65507);
    CHECK_EQ(recv(pair.server, scratch, sizeof(scratch), 0), 65507);
}

TEST(only_a_connected_socket_hears_of_a_refusal)
{
    int connected = make_socket(AF_INET, SOCK_DGRAM), unconnected = make_socket(AF_INET, SOCK_DGRAM);
    CHECK_EQ(send_to(unconnected, "x", refusing_port()), 1);
    CHECK_OK(connect_to(connected, refusing_port()));
    write_text(connected, "x");
    CHECK_ERRNO(recv(connected, scratch, 1, 0), ECONNREFUSED);
    CHECK_ERRNO(recv(connected, scratch, 1, MSG_DONTWAIT), EAGAIN);
    CHECK_ERRNO(recv(unconnected, scratch, 1, MSG_DONTWAIT), EAGAIN);
}

TEST(the_error_queue_gives_back_a_refused_datagram)
{
    int fd = make_socket(AF_INET, SOCK_DGRAM);
    struct address destination = refusing_port();
    struct received received;
    set_option(fd, SOL_IP, IP_RECVERR, 1);
    CHECK_ERRNO(recv(fd, scratch, 1, MSG_ERRQUEUE), EAGAIN);
    CHECK_EQ(send_to(fd, "lost", destination), 4);
    WAIT_UNTIL(events_now(fd, 0) == POLLERR);
    receive_message(fd, sizeof(received.control), MSG_ERRQUEUE, &received);
    const struct sock_extended_err *error = find_control(&received, SOL_IP, IP_RECVERR);
    CHECK(error);
    CHECK_EQ(error->ee_errno, ECONNREFUSED);
    CHECK_EQ(error->ee_origin, SO_EE_ORIGIN_ICMP);
    CHECK_STR(received.text, "lost");
    CHECK_EQ(port_of(received.source), port_of(destination));
    CHECK_EQ(events_now(fd, 0), 0);
}

TEST(a_connected_socket_ignores_strangers_until_it_disconnects)
{
    struct connection pair = udp_pair("127.0.0.1");
    int stranger = make_socket(AF_INET, SOCK_DGRAM);
    CHECK_EQ(send_to(stranger, "stranger", own_address(pair.client)), 8);
    CHECK_EQ(send_to(pair.server, "peer", own_address(pair.client)), 4);
    CHECK_STR(receive_text(pair.client, 9, 0), "peer");
    CHECK_OK(connect(pair.client, &(struct sockaddr){AF_UNSPEC, ""}, sizeof(struct sockaddr)));
    CHECK_STR(text_of(own_address(pair.client)), "0.0.0.0");
    CHECK_ERRNO(getpeername(pair.client, (struct sockaddr *)scratch, &(socklen_t){16}), ENOTCONN);
}

TEST(control_messages_carry_the_addresses_and_the_ttl)
{
    struct connection pair = udp_pair("127.0.0.2");
    struct in_pktinfo from = {.ipi_spec_dst = ip("127.0.0.3", 0).v4.sin_addr};
    struct received received;
    set_option(pair.server, SOL_IP, IP_PKTINFO, 1);
    set_option(pair.server, SOL_IP, IP_RECVTTL, 1);
    CHECK_ERRNO(setsockopt(pair.client, SOL_IP, IP_TTL, &(int){0}, sizeof(int)), EINVAL);
    set_option(pair.client, SOL_IP, IP_TTL, 9);
    CHECK_OK(send_control(pair.client, "x", SOL_IP, IP_PKTINFO, &from, sizeof(from)));
    receive_message(pair.server, sizeof(received.control), 0, &received);
    const struct in_pktinfo *info = find_control(&received, SOL_IP, IP_PKTINFO);
    const int *ttl = find_control(&received, SOL_IP, IP_TTL);
    CHECK(info && ttl);
    CHECK_STR(inet_ntoa(info->ipi_addr), "127.0.0.2");
    CHECK_STR(text_of(received.source), "127.0.0.3");
    CHECK_EQ(*ttl, 9);

    write_text(pair.client, "x");
    receive_message(pair.server, CMSG_LEN(2), 0, &received);
    CHECK_EQ(received.header.msg_flags, MSG_CTRUNC);
    CHECK_EQ(received.header.msg_controllen, CMSG_LEN(2));
}

TEST(an_ipv6_socket_sends_to_ipv4_unless_it_is_ipv6_only)
{
    int server = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    struct address mapped = ip("::ffff:127.0.0.1", port_of(own_address(server)));
    int dual = make_socket(AF_INET6, SOCK_DGRAM), only = make_socket(AF_INET6, SOCK_DGRAM);
    struct received received;
    set_option(dual, SOL_IPV6, IPV6_V6ONLY, 0);
    set_option(only, SOL_IPV6, IPV6_V6ONLY, 1);
    CHECK_ERRNO(send_to(only, "x", mapped), ENETUNREACH);
    CHECK_EQ(send_to(dual, "x", mapped), 1);
    receive_message(server, 0, 0, &received);
    CHECK_EQ(send_to(server, "y", received.source), 1);
    receive_message(dual, 0, 0, &received);
    CHECK_STR(text_of(received.source), "::ffff:127.0.0.1");
}

TEST(msg_more_joins_sends_into_one_datagram)
{
    struct connection pair = udp_pair("127.0.0.1");
    CHECK_EQ(send(pair.client, "ab", 2, MSG_MORE), 2);
    CHECK_EQ(send(pair.client, "cd", 2, 0), 2);
    CHECK_STR(receive_text(pair.server, 9, 0), "abcd");
}

TEST(a_receiver_that_never_reads_holds_a_bounded_amount)
{
    struct connection pair = udp_pair("127.0.0.1");
    set_option(pair.server, SOL_SOCKET, SO_RCVBUF, 8 * KIB);
    for (int i = 0; i < 200; i++)
        CHECK_EQ(send(pair.client, scratch, KIB, 0), KIB);
    int kept = 0;
    await_events(pair.server, POLLIN);
    while (recv(pair.server, scratch, KIB, MSG_DONTWAIT) > 0)
        kept++;
    CHECK(kept <= 17);
}

TEST(siocgstamp_gives_the_time_of_the_last_datagram_read)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    struct timeval coarse;
    struct timespec fine;
    CHECK_ERRNO(ioctl(fd, SIOCGSTAMP_OLD, &coarse), ENOENT);
    int64_t before = clock_read(CLOCK_REALTIME);
    CHECK_OK(send_to(fd, "x", own_address(fd)));
    CHECK_STR(receive_text(fd, 9, 0), "x");
    CHECK_OK(ioctl(fd, SIOCGSTAMPNS_OLD, &fine));
    CHECK_OK(ioctl(fd, SIOCGSTAMP_OLD, &coarse));
    CHECK(time_from_timespec(fine) >= before);
    CHECK_EQ(coarse.tv_usec, fine.tv_nsec / MICROSECOND);
}

TEST(a_datagram_can_tell_its_destination)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    struct address own = own_address(fd);
    struct received received;
    set_option(fd, SOL_IP, IP_RECVORIGDSTADDR, 1);
    CHECK_OK(send_to(fd, "x", own));
    receive_message(fd, sizeof(received.control), 0, &received);
    const void *destination = find_control(&received, SOL_IP, IP_ORIGDSTADDR);
    CHECK(destination && !memcmp(destination, &own.v4, sizeof(own.v4)));
}

TEST(a_datagram_that_is_too_large_is_reported_in_the_error_queue)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    struct received received;
    set_option(fd, SOL_IP, IP_RECVERR, 1);
    CHECK_OK(connect_to(fd, own_address(fd)));
    CHECK_ERRNO(send(fd, scratch, UINT16_MAX, 0), EMSGSIZE);
    CHECK_EQ(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
    receive_message(fd, sizeof(received.control), MSG_ERRQUEUE, &received);
    const struct sock_extended_err *error = find_control(&received, SOL_IP, IP_RECVERR);
    CHECK(error && error->ee_errno == EMSGSIZE && error->ee_origin == SO_EE_ORIGIN_LOCAL);
    CHECK_ERRNO(send(fd, scratch, UINT16_MAX, 0), EMSGSIZE);
    set_option(fd, SOL_IP, IP_RECVERR, 0);
    CHECK_EQ(events_now(fd, POLLIN), 0);
}

TEST(a_socket_that_is_bound_to_a_device_is_preferred)
{
    int fds[2];
    struct address address = ip("127.0.0.1", 0);
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        fds[i] = make_socket(AF_INET, SOCK_DGRAM);
        set_option(fds[i], SOL_SOCKET, SO_REUSEADDR, 1);
        CHECK_OK(setsockopt(fds[i], SOL_SOCKET, SO_BINDTODEVICE, "lo", i ? 0 : 2));
        CHECK_OK(bind_to(fds[i], address));
        address = own_address(fds[i]);
    }
    CHECK_OK(send_to(fds[1], "x", address));
    CHECK_STR(receive_text(fds[0], 9, 0), "x");
}

TEST(udp_segment_splits_a_send_into_datagrams)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    CHECK_OK(connect_to(fd, own_address(fd)));
    set_option(fd, SOL_UDP, UDP_SEGMENT, 3);
    write_text(fd, "abcde");
    CHECK_STR(receive_text(fd, 9, 0), "abc");
    CHECK_STR(receive_text(fd, 9, 0), "de");
    CHECK_EQ(send_control(fd, "fghi", SOL_UDP, UDP_SEGMENT, &(uint16_t){2}, sizeof(uint16_t)), 4);
    CHECK_STR(receive_text(fd, 9, 0), "fg");
    CHECK_STR(receive_text(fd, 9, 0), "hi");
}

TEST(udp_segment_refuses_too_many_datagrams_and_a_malformed_size)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    CHECK_OK(connect_to(fd, own_address(fd)));
    set_option(fd, SOL_UDP, UDP_SEGMENT, 1);
    CHECK_ERRNO(send(fd, scratch, 129, 0), EINVAL);
    CHECK_ERRNO(send_control(fd, "x", SOL_UDP, UDP_SEGMENT, &(int){2}, sizeof(int)), EINVAL);
    CHECK_ERRNO(setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){UINT16_MAX + 1}, sizeof(int)), EINVAL);
    CHECK_EQ(events_now(fd, POLLIN), 0);
}
