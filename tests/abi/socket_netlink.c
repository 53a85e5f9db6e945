/* Netlink's routes, socket diagnostics and uevents, and the counters in /proc/net. */
#include <linux/ethtool.h>
#include <linux/fib_rules.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/sockios.h>
#include <linux/unix_diag.h>
#include <net/if.h>

#include "tests/abi/socket_support.h"

static int netlink_socket(int protocol)
{
    return (int)CHECK_OK(socket(AF_NETLINK, SOCK_RAW, protocol));
}

/* The replies to the last request, without the one that ends them. */
static struct nlmsghdr *replies[4096];
static size_t reply_count;

/* Returns 0, or the errno that the request is answered with. */
static int ask(int protocol, uint16_t type, uint16_t flags, const void *body, size_t size)
{
    int fd = netlink_socket(protocol);
    struct nlmsghdr header = {NLMSG_LENGTH((uint32_t)size), type, NLM_F_REQUEST | flags, 1, 0};
    CHECK_OK(writev(fd, (struct iovec[]){{&header, sizeof(header)}, {(void *)body, size}}, 2));
    for (reply_count = 0;;) {
        struct nlmsghdr *reply = malloc(8 * KIB);
        long left = CHECK_OK(recv(fd, reply, 8 * KIB, 0));
        for (; NLMSG_OK(reply, left); reply = NLMSG_NEXT(reply, left)) {
            if (reply->nlmsg_type == NLMSG_DONE || reply->nlmsg_type == NLMSG_ERROR)
                return -*(int *)NLMSG_DATA(reply);
            CHECK(reply_count < ARRAY_SIZE(replies));
            replies[reply_count++] = reply;
        }
    }
}

/* The value of an attribute that follows a body of `size` bytes, or NULL. */
static const void *attribute(struct nlmsghdr *reply, size_t size, int type)
{
    long left = (long)NLMSG_PAYLOAD(reply, size);
    for (struct rtattr *each = (void *)((char *)reply + NLMSG_SPACE(size)); RTA_OK(each, left);
         each = RTA_NEXT(each, left))
        if (each->rta_type == type)
            return RTA_DATA(each);
    return NULL;
}

TEST(the_local_table_routes_the_loopback_network)
{
    CHECK_EQ(ask(NETLINK_ROUTE, RTM_GETROUTE, NLM_F_DUMP, &(struct rtmsg){.rtm_family = AF_INET},
                 sizeof(struct rtmsg)),
             0);
    int found = 0;
    for (size_t i = 0; i < reply_count; i++) {
        const struct rtmsg *route = NLMSG_DATA(replies[i]);
        const struct in_addr *destination = attribute(replies[i], sizeof(*route), RTA_DST);
        found += route->rtm_table == RT_TABLE_LOCAL && route->rtm_type == RTN_LOCAL &&
                 route->rtm_dst_len == 8 && !strcmp(inet_ntoa(*destination), "127.0.0.0");
    }
    CHECK_EQ(found, 1);
}

TEST(the_first_routing_rule_looks_in_the_local_table)
{
    CHECK_EQ(ask(NETLINK_ROUTE, RTM_GETRULE, NLM_F_DUMP, &(struct fib_rule_hdr){.family = AF_INET},
                 sizeof(struct fib_rule_hdr)),
             0);
    CHECK(reply_count >= 3);
    CHECK_EQ(((struct fib_rule_hdr *)NLMSG_DATA(replies[0]))->table, RT_TABLE_LOCAL);
}

TEST(a_netlink_error_quotes_the_request_unless_it_is_capped)
{
    int fd = netlink_socket(NETLINK_ROUTE);
    struct {
        struct nlmsghdr header;
        struct ifinfomsg body;
    } request = {{sizeof(request), RTM_GETLINK, NLM_F_REQUEST, 1, 0}, {.ifi_index = INT_MAX}};
    for (int capped = 0; capped < 2; capped++) {
        set_option(fd, SOL_NETLINK, NETLINK_CAP_ACK, capped);
        CHECK_OK(write(fd, &request, sizeof(request)));
        CHECK_EQ(read(fd, scratch, KIB),
                 NLMSG_LENGTH(sizeof(struct nlmsgerr)) + (capped ? 0 : sizeof(request.body)));
    }
}

TEST(a_uevent_socket_joins_a_group_and_lists_it)
{
    int fd = netlink_socket(NETLINK_KOBJECT_UEVENT);
    struct sockaddr_nl name = {.nl_family = AF_NETLINK, .nl_groups = 1};
    CHECK_OK(bind(fd, (struct sockaddr *)&name, sizeof(name)));
    set_option(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, 2);
    socklen_t size = 0;
    CHECK_OK(getsockopt(fd, SOL_NETLINK, NETLINK_LIST_MEMBERSHIPS, NULL, &size));
    CHECK_EQ(size, sizeof(uint32_t));
    CHECK_EQ(get_option(fd, SOL_NETLINK, NETLINK_LIST_MEMBERSHIPS), 3);
    CHECK_ERRNO(setsockopt(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, &(int){33}, sizeof(int)), EINVAL);
}

/* Dumps the listeners with this local port, by a filter whose first operation has these jumps. */
static int dump_listeners(int port, uint8_t yes, uint16_t no)
{
    struct {
        struct inet_diag_req_v2 body;
        struct nlattr header;
        struct inet_diag_bc_op filter[2];
    } request = {
        {AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN},
        {NLA_HDRLEN + sizeof(request.filter), INET_DIAG_REQ_BYTECODE},
        {{INET_DIAG_BC_S_EQ, yes, no}, {.no = (uint16_t)port}},
    };
    int err = ask(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &request, sizeof(request));
    if (err == ENOENT && !strstr(contents("/proc/version"), "csbx"))
        SKIP("this kernel has no socket diagnostics");
    return err;
}

TEST(a_dump_of_tcp_sockets_obeys_its_filter)
{
    int listener = listening_socket(ip("127.0.0.1", 0), 7), port = port_of(own_address(listener));
    listening_socket(ip("127.0.0.1", 0), 1);
    CHECK_OK(connect_to(make_socket(AF_INET, SOCK_STREAM), own_address(listener)));
    await_events(listener, POLLIN);
    CHECK_EQ(dump_listeners(port, 8, 12), 0);
    CHECK_EQ(reply_count, 1);
    const struct inet_diag_msg *found = NLMSG_DATA(replies[0]);
    CHECK_EQ(found->idiag_inode, (uint32_t)fd_status(listener).st_ino);
    CHECK_EQ(found->idiag_rqueue, 1);
    CHECK_EQ(found->idiag_wqueue, 7);
    CHECK_EQ(dump_listeners(port, 0, 12), EINVAL);
    CHECK_EQ(dump_listeners(port, 8, 0), EINVAL);
    CHECK_EQ(dump_listeners(port, 8, 16), EINVAL);
    CHECK_EQ(dump_listeners(port, 4, 12), EINVAL);
}

TEST(a_unix_socket_is_found_by_its_inode_with_its_peer_and_queue)
{
    struct connection pair = unix_connection(SOCK_STREAM);
    write_text(pair.client, "abc");
    struct unix_diag_req request = {AF_UNIX, .udiag_ino = (uint32_t)fd_status(pair.server).st_ino,
                                    .udiag_show = UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN,
                                    .udiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
    int err = ask(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_ACK, &request, sizeof(request));
    if (err == ENOENT && !strstr(contents("/proc/version"), "csbx"))
        SKIP("this kernel has no socket diagnostics");
    CHECK_EQ(err, 0);
    const uint32_t *peer = attribute(replies[0], sizeof(struct unix_diag_msg), UNIX_DIAG_PEER);
    const struct unix_diag_rqlen *queues =
        attribute(replies[0], sizeof(struct unix_diag_msg), UNIX_DIAG_RQLEN);
    CHECK_EQ(*peer, (uint32_t)fd_status(pair.client).st_ino);
    CHECK_EQ(queues->udiag_rqueue, 3);
    CHECK_EQ(ask(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_ACK, &request, 4), EINVAL);
    close(pair.server);
    CHECK_EQ(ask(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_ACK, &request, sizeof(request)), ENOENT);
}

TEST(snmp_counts_both_ends_of_a_connection)
{
    long opens[2][2];
    for (int i = 0; i < 2; i++) {
        char *values = strstr(contents("/proc/net/snmp"), " -1 ") + strlen(" -1 ");
        opens[i][0] = strtol(values, &values, 10);
        opens[i][1] = strtol(values, NULL, 10);
        tcp_connection();
    }
    CHECK(opens[1][0] > opens[0][0]);
    CHECK(opens[1][1] > opens[0][1]);
}

TEST(the_lines_of_the_tcp_table_have_one_width)
{
    tcp_connection();
    const char *table = contents("/proc/net/tcp");
    CHECK_EQ(strcspn(table, "\n"), 149);
    CHECK_EQ(strcspn(table + 150, "\n"), 149);
}

TEST(ethtool_finds_the_loopback_up_and_without_a_hardware_clock)
{
    int fd = make_socket(AF_INET, SOCK_DGRAM);
    struct ethtool_value link = {.cmd = ETHTOOL_GLINK};
    struct ethtool_ts_info stamps = {.cmd = ETHTOOL_GET_TS_INFO};
    CHECK_OK(ioctl(fd, SIOCETHTOOL, &(struct ifreq){.ifr_name = "lo", .ifr_data = (void *)&link}));
    CHECK_EQ(link.data, 1);
    CHECK_OK(ioctl(fd, SIOCETHTOOL, &(struct ifreq){.ifr_name = "lo", .ifr_data = (void *)&stamps}));
    CHECK_EQ(stamps.phc_index, -1);
    CHECK_ERRNO(ioctl(fd, SIOCETHTOOL, &(struct ifreq){.ifr_name = "lo"}), EFAULT);
}

static struct ucred next_sender(int fd)
{
    struct received received;
    receive_message(fd, sizeof(received.control), 0, &received);
    const struct ucred *sender = find_control(&received, SOL_SOCKET, SCM_CREDENTIALS);
    CHECK(sender);
    return *sender;
}

TEST(a_message_sent_before_passcred_has_credentials_only_if_they_were_given)
{
    struct connection pair = unix_connection(SOCK_DGRAM);
    struct ucred own = {getpid(), getuid(), getgid()};
    write_text(pair.client, "x");
    CHECK_OK(send_control(pair.client, "y", SOL_SOCKET, SCM_CREDENTIALS, &own, sizeof(own)));
    set_option(pair.server, SOL_SOCKET, SO_PASSCRED, 1);
    struct ucred first = next_sender(pair.server);
    CHECK_EQ(first.pid, 0);
    CHECK_EQ(first.uid, 65534);
    CHECK_EQ(next_sender(pair.server).pid, getpid());
}
