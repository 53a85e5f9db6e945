/* Multicast and broadcast. Every sender is bound to 127.0.0.1, which keeps its datagrams on the loopback. */
#include <net/if.h>

#include "tests/abi/socket_support.h"

#define GROUP "239.83.66.88"

static int change_membership(int fd, int name, int interface)
{
    struct ip_mreqn request = {ip(GROUP, 0).v4.sin_addr, .imr_ifindex = interface};
    return setsockopt(fd, SOL_IP, name, &request, sizeof(request));
}

static int loopback_index(void)
{
    return (int)if_nametoindex("lo");
}

static int member(void)
{
    int fd = bound_socket(SOCK_DGRAM, ip(GROUP, 0));
    CHECK_OK(change_membership(fd, IP_ADD_MEMBERSHIP, loopback_index()));
    return fd;
}

static int sender(void)
{
    int fd = bound_socket(SOCK_DGRAM, ip("127.0.0.1", 0));
    set_option(fd, SOL_IP, IP_MULTICAST_TTL, 0);
    return fd;
}

TEST(a_multicast_on_the_loopback_arrives_even_with_looping_off)
{
    int fd = member(), from = sender();
    set_option(fd, SOL_IP, IP_PKTINFO, 1);
    set_option(from, SOL_IP, IP_MULTICAST_LOOP, 0);
    CHECK_OK(send_to(from, "hello", own_address(fd)));
    struct received received;
    receive_message(fd, sizeof(received.control), 0, &received);
    CHECK_STR(text_of(received.source), "127.0.0.1");
    const struct in_pktinfo *info = find_control(&received, SOL_IP, IP_PKTINFO);
    CHECK(info);
    CHECK_EQ(info->ipi_ifindex, loopback_index());
    CHECK_STR(inet_ntoa(info->ipi_addr), GROUP);
    CHECK_STR(inet_ntoa(info->ipi_spec_dst), "127.0.0.1");
}

TEST(a_socket_gets_the_groups_of_others_unless_it_opts_out)
{
    int other = member(), fd = bound_socket(SOCK_DGRAM, ip(GROUP, 0)), from = sender();
    CHECK_OK(send_to(from, "shared", own_address(fd)));
    CHECK_STR(receive_text(fd, 9, 0), "shared");
    set_option(fd, SOL_IP, IP_MULTICAST_ALL, 0);
    CHECK_OK(send_to(from, "missed", own_address(fd)));
    CHECK_OK(send_to(from, "passed", own_address(other)));
    CHECK_STR(receive_text(other, 9, 0), "passed");
    CHECK_EQ(events_now(fd, POLLIN), 0);
}

TEST(a_membership_needs_a_group_and_an_interface)
{
    int fd = member();
    CHECK_ERRNO(change_membership(fd, IP_ADD_MEMBERSHIP, loopback_index()), EADDRINUSE);
    CHECK_ERRNO(change_membership(fd, IP_ADD_MEMBERSHIP, INT_MAX), ENODEV);
    CHECK_ERRNO(change_membership(fd, IP_DROP_MEMBERSHIP, INT_MAX), EADDRNOTAVAIL);
    CHECK_ERRNO(setsockopt(fd, SOL_IP, IP_ADD_MEMBERSHIP, scratch, sizeof(struct ip_mreq)), EINVAL);
    struct group_req request = {(uint32_t)loopback_index(), ip(GROUP, 0).room};
    CHECK_OK(setsockopt(fd, SOL_IP, MCAST_LEAVE_GROUP, &request, sizeof(request)));
    CHECK_ERRNO(change_membership(fd, IP_DROP_MEMBERSHIP, loopback_index()), EADDRNOTAVAIL);
}

TEST(the_multicast_interface_reads_back_as_its_address)
{
    int fd = make_socket(AF_INET, SOCK_DGRAM);
    set_option(fd, SOL_IP, IP_MULTICAST_IF, (int)htonl(INADDR_LOOPBACK));
    CHECK_EQ(get_option(fd, SOL_IP, IP_MULTICAST_IF), (int)htonl(INADDR_LOOPBACK));
    CHECK_ERRNO(setsockopt(fd, SOL_IP, IP_MULTICAST_IF, &(struct ip_mreqn){.imr_ifindex = INT_MAX},
                           sizeof(struct ip_mreqn)),
                EADDRNOTAVAIL);
}

TEST(a_broadcast_on_the_loopback_reaches_every_socket_of_the_port)
{
    int fds[2], from = sender();
    struct address address = ip("127.255.255.255", 0);
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
        fds[i] = make_socket(AF_INET, SOCK_DGRAM);
        set_option(fds[i], SOL_SOCKET, SO_REUSEADDR, 1);
        CHECK_OK(bind_to(fds[i], address));
        address = own_address(fds[i]);
    }
    CHECK_ERRNO(send_to(from, "all", address), EACCES);
    set_option(from, SOL_SOCKET, SO_BROADCAST, 1);
    CHECK_OK(send_to(from, "all", address));
    for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
        CHECK_STR(receive_text(fds[i], 9, 0), "all");
}
