/* What a guest can pile up in sockets has a bound, and is given back. */
#include <linux/rtnetlink.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/net/endpoint.h"
#include "sentry/net/inet/tcp_socket.h"
#include "sentry/net/link/broker_client.h"
#include "sentry/net/link/relay_socket.h"
#include "sentry/net/unix/rights.h"
#include "sentry/net/unix/unix.h"
#include "tests/check.h"

static struct caller caller = {.pid = 1};
static char payload[64 * KIB];

/* NULL without memory. */
static struct file *try_open(int family, int type)
{
    struct socket *socket;
    return socket_create(&caller, family, type, 0, &socket) ? NULL : socket_open(&caller, socket, true);
}

static ssize_t send_bytes(struct file *file, const void *bytes, size_t size, struct file *passed)
{
    struct io io = io_for_local((void *)bytes, size);
    AUTO_MESSAGE struct socket_message message = socket_message_start(&caller, &io, 0);
    int err = passed ? rights_create(&passed, 1, &message.rights) : 0;
    return err ? err : socket_send(&caller, socket_of(file), &message);
}

/* Returns a socket whose queue holds `passed`, or NULL if no more may be in flight. */
static struct file *wrap(struct file *passed)
{
    AUTO_FILE struct file *sender = try_open(AF_UNIX, SOCK_STREAM);
    AUTO_FILE struct file *holder = try_open(AF_UNIX, SOCK_STREAM);
    unix_pair(&caller, socket_of(sender), socket_of(holder));
    ssize_t sent = send_bytes(sender, payload, 1, passed);
    CHECK(sent == 1 || sent == -ETOOMANYREFS);
    return sent == 1 ? file_get(holder) : NULL;
}

TEST(the_deepest_chain_of_sockets_in_flight_is_freed_without_recursion)
{
    struct file *head = try_open(AF_UNIX, SOCK_STREAM);
    size_t depth = 0;
    for (struct file *next; (next = wrap(head)); depth++) {
        file_put(head);
        head = next;
    }
    CHECK_EQ(depth, RIGHTS_MAX_IN_FLIGHT);
    size_t before = memory_in_use();
    rights_collect();
    CHECK_EQ(memory_in_use(), before);
    file_put(head);
    CHECK(list_empty(&socket_list));
}

TEST(a_long_cycle_is_collected_whole)
{
    struct file *entrance = try_open(AF_UNIX, SOCK_STREAM), *head = try_open(AF_UNIX, SOCK_STREAM);
    unix_pair(&caller, socket_of(entrance), socket_of(head));
    for (int i = 0; i < 20000; i++) {
        struct file *next = wrap(head);
        file_put(head);
        head = next;
    }
    CHECK_EQ(send_bytes(entrance, payload, 1, head), 1);
    file_put(head);
    file_put(entrance);
    CHECK(!list_empty(&socket_list));
    rights_collect();
    CHECK(list_empty(&socket_list));
}

/* Listens, connects, accepts and sends, for as long as memory lasts. The client closes first. */
static bool converse(size_t size)
{
    AUTO_FILE struct file *server_file = NULL;
    AUTO_FILE struct file *listener_file = try_open(AF_INET, SOCK_STREAM);
    AUTO_FILE struct file *client_file = try_open(AF_INET, SOCK_STREAM);
    if (!listener_file || !client_file)
        return false;
    struct socket *listener = socket_of(listener_file), *client = socket_of(client_file), *server;
    struct socket_address address;
    if (listener->ops->listen(&caller, listener, 1) || listener->ops->name(listener, false, &address) ||
        client->ops->connect(&caller, client, &address) != -EINPROGRESS ||
        listener->ops->accept(listener, &server, &address))
        return false;
    server_file = socket_open(&caller, server, true);
    return server_file && send_bytes(client_file, payload, size, NULL) == (ssize_t)size;
}

static size_t count_sockets(void)
{
    size_t count = 0;
    list_for_each (socket, &socket_list, struct socket, link)
        count++;
    return count;
}

TEST(a_lack_of_memory_at_any_step_fails_the_call_and_leaves_only_time_wait)
{
    size_t budget = 0;
    do
        memory_set_budget(memory_in_use() + (budget += 16));
    while (!converse(KIB));
    CHECK(budget > 2 * KIB);
    list_for_each (socket, &socket_list, struct socket, link)
        CHECK(tcp_from(socket)->time_wait_expiry);
}

TEST(the_oldest_sockets_in_time_wait_make_way)
{
    for (int i = 0; i < TCP_MAX_TIME_WAITS + 100; i++)
        CHECK(converse(0));
    CHECK_EQ(count_sockets(), TCP_MAX_TIME_WAITS);
}

TEST(netlink_holds_a_bounded_amount_whatever_it_is_sent)
{
    AUTO_FILE struct file *file = try_open(AF_NETLINK, SOCK_RAW);
    struct socket *socket = socket_of(file);
    size_t before = memory_in_use();
    uint64_t state = 1;
    for (int round = 0; round < 20000; round++) {
        struct nlmsghdr request[6];
        for (size_t i = 0; i < sizeof(request); i++) {
            state = state * 6364136223846793005U + 1442695040888963407U;
            ((uint8_t *)request)[i] = state >> 63 ? 0 : (state >> 40) % 16;
        }
        request->nlmsg_len = (uint32_t)(state >> 20) % (sizeof(request) + 8);
        request->nlmsg_type = (uint16_t)(RTM_GETLINK + 4 * (round % 3));
        request->nlmsg_flags = NLM_F_REQUEST | (round % 2 ? NLM_F_DUMP : 0);
        CHECK_EQ(send_bytes(file, request, sizeof(request), NULL), sizeof(request));

        /* The first half of the rounds read the replies, so that each request is answered. */
        struct io io = io_for_local(payload, 0);
        while (round < 10000 && socket->ops->receive(socket, &(struct socket_message){.io = &io}) != -EAGAIN)
            continue;
    }
    CHECK_EQ(socket->error, ENOBUFS);
    CHECK(memory_in_use() - before < 2 * SOCKET_DEFAULT_BUFFER);
}

/* The reply is there before the request. The descriptor is closed at once, since few hosts allow so many. */
static int open_host_socket(const int channel[2], struct relay_socket *out)
{
    static struct network_status status;
    struct network_request request = {.kind = NETWORK_BIND};
    status.reply.sequence++;
    CHECK_EQ(fd_send(channel[1], &status, sizeof(status), channel[1]), 0);
    int err = relay_socket_open(request, -1, out);
    CHECK_EQ(fd_receive(channel[1], &request, sizeof(request), NULL), sizeof(request));
    CHECK_EQ(out->watch.fd < 0, err != 0);
    fd_close(&out->watch.fd);
    return err;
}

TEST(host_sockets_are_counted_and_given_back)
{
    int channel[2];
    struct relay_socket last, refused;
    CHECK_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel));
    broker_client_init(channel[0]);
    for (int i = 0; i < 32768; i++)
        CHECK_EQ(open_host_socket(channel, &last), 0);
    CHECK_EQ(open_host_socket(channel, &refused), -ENOBUFS);
    relay_socket_close(&last, false);
    CHECK_EQ(open_host_socket(channel, &last), 0);
    CHECK_EQ(open_host_socket(channel, &refused), -ENOBUFS);
}
