/* How programs learn of interfaces and sockets: netlink, ioctls and /proc/net. */
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include "tests/abi/socket_support.h"

TEST(getifaddrs_finds_the_loopback)
{
    struct ifaddrs *all;
    int found = 0;
    CHECK_OK(getifaddrs(&all));
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        const struct sockaddr_in *address = (const void *)each->ifa_addr,
                                 *mask = (const void *)each->ifa_netmask;
        if (!address || address->sin_family != AF_INET || address->sin_addr.s_addr != htonl(INADDR_LOOPBACK))
            continue;
        CHECK_STR(each->ifa_name, "lo");
        CHECK_STR(inet_ntoa(mask->sin_addr), "255.0.0.0");
        CHECK_EQ(each->ifa_flags & (IFF_UP | IFF_LOOPBACK), IFF_UP | IFF_LOOPBACK);
        found++;
    }
    freeifaddrs(all);
    CHECK_EQ(found, 1);
}

TEST(ioctls_describe_the_loopback)
{
    int fd = make_socket(AF_INET, SOCK_DGRAM);
    struct ifreq request = {.ifr_name = "lo"}, entries[64];
    CHECK_EQ(if_nametoindex("lo"), 1);
    CHECK_STR(if_indextoname(1, scratch), "lo");
    CHECK_OK(ioctl(fd, SIOCGIFMTU, &request));
    CHECK_EQ(request.ifr_mtu, 65536);
    CHECK_OK(ioctl(fd, SIOCGIFADDR, &request));
    CHECK_STR(inet_ntoa(((struct sockaddr_in *)(void *)&request.ifr_addr)->sin_addr), "127.0.0.1");
    CHECK_OK(ioctl(fd, SIOCGIFCONF, &(struct ifconf){sizeof(entries), .ifc_req = entries}));
    CHECK_STR(entries[0].ifr_name, "lo");
    CHECK_ERRNO(ioctl(fd, SIOCGIFFLAGS, &(struct ifreq){.ifr_name = "missing0"}), ENODEV);
    CHECK_ERRNO(ioctl(fd, SIOCGIFFLAGS, bad_address), EFAULT);
}

/* Returns the reply's header, which its body follows. */
static const struct nlmsghdr *ask_about_link(int fd, int index)
{
    static struct nlmsghdr reply[512];
    struct {
        struct nlmsghdr header;
        struct ifinfomsg body;
    } request = {{sizeof(request), RTM_GETLINK, NLM_F_REQUEST, 77, 0}, {.ifi_index = index}};
    CHECK_EQ(send(fd, &request, sizeof(request), 0), sizeof(request));
    CHECK_OK(recv(fd, reply, sizeof(reply), 0));
    CHECK_EQ(reply->nlmsg_seq, 77);
    return reply;
}

TEST(netlink_answers_a_request_and_ignores_a_malformed_one)
{
    int fd = (int)CHECK_OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
    struct nlmsghdr overlong = {.nlmsg_len = 999, .nlmsg_type = RTM_GETLINK, .nlmsg_flags = NLM_F_REQUEST};
    CHECK_EQ(send(fd, &overlong, sizeof(overlong), 0), sizeof(overlong));
    CHECK_ERRNO(recv(fd, scratch, 1, MSG_DONTWAIT), EAGAIN);
    CHECK_EQ(ask_about_link(fd, 1)->nlmsg_type, RTM_NEWLINK);
    const struct nlmsghdr *reply = ask_about_link(fd, INT_MAX);
    CHECK_EQ(reply->nlmsg_type, NLMSG_ERROR);
    CHECK_EQ(((const struct nlmsgerr *)NLMSG_DATA(reply))->error, -ENODEV);
}

/* The line of a file in /proc/net that has `word`, or "". */
static const char *line_with(const char *path, const char *word)
{
    static char line[512];
    FILE *file = fopen(path, "r");
    CHECK(file);
    while (fgets(line, sizeof(line), file) && !strstr(line, word))
        *line = '\0';
    fclose(file);
    return line;
}

TEST(proc_net_lists_sockets_by_their_inodes)
{
    int tcp = listening_socket(ip("127.0.0.1", 0), 1),
        local = listening_socket(unix_name("listed.socket"), 1);
    char word[64];
    snprintf(word, sizeof(word), "0100007F:%04X 00000000:0000 0A ", port_of(own_address(tcp)));
    const char *line = line_with("/proc/net/tcp", word);
    snprintf(word, sizeof(word), " %lu ", fd_status(tcp).st_ino);
    CHECK(strstr(line, word));
    snprintf(word, sizeof(word), " %lu listed.socket\n", fd_status(local).st_ino);
    CHECK(strstr(line_with("/proc/net/unix", word), " 00010000 0001 01 "));
}
