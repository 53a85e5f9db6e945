/* The operations of netlink sockets, and the framing of their replies. */
#include "sentry/net/netlink/netlink.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "base/memory.h"
#include "sentry/net/socket/options.h"

/* The replies to one request. A dump of 100,000 TCP sockets with all their details fits. */
#define MAX_REPLY_BYTES (64 * MIB)
/* A request may cost a walk over all sockets, and nothing else runs in the sentry during a send. */
#define MAX_REQUESTS_PER_SEND 256
/* A dump's messages are packed into datagrams that a buffer of one page holds, as by NLMSG_GOODSIZE. */
#define DUMP_DATAGRAM_BYTES 3776

struct netlink_protocol {
    int number;
    unsigned group_count;
    int (*answer)(struct netlink_request *request);
};

/* To send a uevent takes CAP_SYS_ADMIN. */
static int refuse_request(struct netlink_request *request)
{
    return -EPERM;
}

static const struct netlink_protocol protocols[] = {
    {NETLINK_ROUTE, 64, netlink_route_answer},
    {NETLINK_SOCK_DIAG, 32, netlink_diag_answer},
    {NETLINK_KOBJECT_UEVENT, 32, refuse_request},
};

struct netlink_socket {
    struct socket socket;
    const struct netlink_protocol *protocol;
    struct map_node node;
    uint32_t port;   /* zero until it is bound */
    uint64_t groups; /* a bit for each, from group 1 */
    struct datagram_queue received;
    int extended_acks, short_acks, quiet_overruns, packet_info, broadcast_errors;
};

static struct map ports;

static struct netlink_socket *netlink_from(struct socket *socket)
{
    return container_of(socket, struct netlink_socket, socket);
}

static bool claim_port(struct netlink_socket *own, uint32_t port)
{
    uint64_t hash = hash_number((uint64_t)own->socket.protocol << 32 | port);
    if (!port || map_find(&ports, hash))
        return false;
    own->port = port;
    map_insert(&ports, &own->node, hash);
    return true;
}

/* A process's first socket gets its pid, and later ones negative numbers. */
static void ensure_port(const struct caller *caller, struct netlink_socket *own)
{
    static uint32_t last = (uint32_t)-4096;
    if (!own->port)
        claim_port(own, (uint32_t)caller->pid);
    while (!own->port)
        claim_port(own, --last | 1U << 31);
}

static bool is_valid(const struct socket_address *address)
{
    return address->size >= sizeof(address->netlink) && address->family == AF_NETLINK;
}

static int netlink_bind(struct caller *caller, struct socket *socket, const struct socket_address *address)
{
    struct netlink_socket *own = netlink_from(socket);
    uint32_t port = address->netlink.nl_pid;
    if (!is_valid(address) || (own->port && port != own->port))
        return -EINVAL;
    if (port && !own->port && !claim_port(own, port))
        return -EADDRINUSE;
    ensure_port(caller, own);
    own->groups = (own->groups & ~(uint64_t)UINT32_MAX) | address->netlink.nl_groups;
    return 0;
}

/* Only the kernel (port 0) is a valid peer. */
static int netlink_connect(struct caller *caller, struct socket *socket, const struct socket_address *address)
{
    if (address->size >= sizeof(sa_family_t) && address->family == AF_UNSPEC)
        return 0;
    if (!is_valid(address))
        return -EINVAL;
    if (address->netlink.nl_pid || address->netlink.nl_groups)
        return -EPERM;
    ensure_port(caller, netlink_from(socket));
    return 0;
}

static struct socket_address address_of(uint32_t port, uint32_t groups)
{
    return (struct socket_address){sizeof(struct sockaddr_nl), .netlink = {AF_NETLINK, 0, port, groups}};
}

static int netlink_name(struct socket *socket, bool of_peer, struct socket_address *out)
{
    const struct netlink_socket *own = netlink_from(socket);
    *out = of_peer ? address_of(0, 0) : address_of(own->port, (uint32_t)own->groups);
    return 0;
}

size_t netlink_reply(const struct netlink_request *request, uint16_t type, const void *body, size_t size)
{
    struct nlmsghdr header = {
        .nlmsg_type = type,
        .nlmsg_flags = request->dump ? NLM_F_MULTI : 0,
        .nlmsg_seq = request->header.nlmsg_seq,
        .nlmsg_pid = request->port,
    };
    return netlink_begin(request->replies, header, body, size);
}

/* An error quotes the whole request, unless the socket has NETLINK_CAP_ACK. */
static void acknowledge(const struct netlink_socket *own, const struct netlink_request *request, int err)
{
    bool capped = !err || own->short_acks;
    struct nlmsghdr header = {0, NLMSG_ERROR, capped ? NLM_F_CAPPED : 0, request->header.nlmsg_seq,
                              own->port};
    struct nlmsgerr result = {.error = err, .msg = request->header};
    size_t start = netlink_begin(request->replies, header, &result, sizeof(result));
    if (!capped)
        buffer_append(request->replies, request->body.data, request->body.size);
    buffer_align(request->replies, NLMSG_ALIGNTO);
    netlink_end(request->replies, start);
}

static void answer(const struct netlink_socket *own, struct netlink_request *request)
{
    const struct nlmsghdr *header = &request->header;
    int err = 0;
    if (header->nlmsg_flags & NLM_F_REQUEST && header->nlmsg_type >= NLMSG_MIN_TYPE) {
        request->dump = header->nlmsg_flags & NLM_F_DUMP;
        struct netlink_request consumed = *request;
        err = own->protocol->answer(&consumed);
    }
    if (!err && request->dump)
        netlink_end(request->replies, netlink_reply(request, NLMSG_DONE, &err, sizeof(err)));
    else if (err || header->nlmsg_flags & NLM_F_ACK)
        acknowledge(own, request, err);
}

static bool is_full(const struct netlink_socket *own)
{
    return own->received.charged >= (size_t)own->socket.settings.receive_buffer;
}

static bool queue_datagram(struct netlink_socket *own, const void *data, size_t size)
{
    struct datagram *datagram = datagram_create(0, size);
    if (!datagram)
        return false;
    memcpy(datagram_payload(datagram), data, size);
    datagram->source = address_of(0, 0);
    socket_deliver(&own->socket, &own->received, datagram);
    return true;
}

/* The bytes of the next datagram: one message, or as many entries of a dump as fit. */
static size_t next_datagram_size(struct reader replies)
{
    struct reader rest = replies, body;
    struct nlmsghdr header;
    size_t size = 0;
    while (netlink_next(&rest, &header, &body)) {
        size_t end = replies.size - rest.size;
        if (size && (header.nlmsg_type < NLMSG_MIN_TYPE || end > DUMP_DATAGRAM_BYTES))
            break;
        size = end;
    }
    return size;
}

static bool queue_replies(struct netlink_socket *own, const struct buffer *replies)
{
    struct reader rest = READER_INIT(replies->data, replies->size);
    for (size_t size; !replies->failed && (size = next_datagram_size(rest));)
        if (!queue_datagram(own, reader_take(&rest, size), size))
            return false;
    return !replies->failed;
}

/* A request that finds the queue full, or is one too many, is lost, and the next receive says so. */
static void answer_all(struct netlink_socket *own, struct audit_actor actor, struct reader messages)
{
    struct nlmsghdr header;
    struct reader body;
    for (size_t count = 0; netlink_next(&messages, &header, &body); count++) {
        AUTO_BUFFER struct buffer replies = BUFFER_INIT(MAX_REPLY_BYTES);
        struct netlink_request request = {
            .header = header, .body = body, .replies = &replies, .port = own->port, .actor = actor};
        bool lost = is_full(own) || count >= MAX_REQUESTS_PER_SEND;
        if (!lost)
            answer(own, &request);
        if ((lost || !queue_replies(own, &replies)) && !own->quiet_overruns)
            socket_fail(&own->socket, ENOBUFS);
    }
}

void netlink_deliver_raw(struct socket *socket, const void *data, size_t size)
{
    struct netlink_socket *own = netlink_from(socket);
    if (is_full(own) || !queue_datagram(own, data, size))
        socket_fail(socket, ENOBUFS);
}

void netlink_show(struct socket *socket, struct buffer *out)
{
    const struct netlink_socket *own = netlink_from(socket);
    buffer_printf(
        out, "0000000000000000 %-3d %-10u %08x %-8zu 0        0     2        0        %" PRIu64 "\n",
        socket->protocol, own->port, (uint32_t)own->groups, own->received.charged, socket_inode(socket));
}

static ssize_t netlink_send(struct caller *caller, struct socket *socket, struct socket_message *message)
{
    size_t size = message->io->left;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (!size || size > (size_t)socket->settings.send_buffer)
        return size ? -EMSGSIZE : -ENODATA;
    int err = message->address.size ? netlink_connect(caller, socket, &message->address) : 0;
    if (err)
        return err;
    AUTO_FREE char *bytes = memory_alloc_raw(size);
    err = bytes ? io_get_all(message->io, bytes, size) : -ENOBUFS;
    if (err)
        return err;
    ensure_port(caller, netlink_from(socket));
    answer_all(netlink_from(socket), caller_actor(caller), READER_INIT(bytes, size));
    return (ssize_t)size;
}

static ssize_t netlink_receive(struct socket *socket, struct socket_message *message)
{
    struct netlink_socket *own = netlink_from(socket);
    const struct datagram *first = datagram_queue_first(&own->received);
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (!first || socket->error)
        return socket_nothing_to_receive(socket, message);
    if (own->packet_info)
        socket_message_add(message, SOL_NETLINK, NETLINK_PKTINFO, &(struct nl_pktinfo){0},
                           sizeof(struct nl_pktinfo));
    socket_annotate(socket, first, message);
    return datagram_queue_receive(&own->received, message);
}

static uint32_t netlink_poll(struct socket *socket)
{
    return socket_common_events(socket) | EVENTS_WRITABLE | EPOLLWRBAND |
           (netlink_from(socket)->received.count ? EVENTS_READABLE : 0);
}

static void netlink_release(struct socket *socket)
{
    struct netlink_socket *own = netlink_from(socket);
    if (own->port)
        map_remove(&ports, &own->node);
    datagram_queue_clear(&own->received);
    socket_free(socket);
}

static int change_membership(struct socket *socket, struct reader value, bool member)
{
    struct netlink_socket *own = netlink_from(socket);
    int group;
    if (option_take_number(value, &group) || group < 1 || (unsigned)group > own->protocol->group_count)
        return -EINVAL;
    uint64_t bit = UINT64_C(1) << (group - 1);
    own->groups = member ? own->groups | bit : own->groups & ~bit;
    return 0;
}

static int join(struct caller *caller, struct socket *socket, struct reader value)
{
    return change_membership(socket, value, true);
}

static int leave(struct caller *caller, struct socket *socket, struct reader value)
{
    return change_membership(socket, value, false);
}

static int list_memberships(struct socket *socket, struct buffer *out)
{
    const struct netlink_socket *own = netlink_from(socket);
    for (unsigned first = 0; own->groups && first < own->protocol->group_count; first += 32)
        option_put_number(out, (int)(uint32_t)(own->groups >> first));
    return 0;
}

/* Without NETLINK_GET_STRICT_CHK, programs know that they have to filter dumps themselves. */
static const struct socket_option netlink_options[] = {
    {OPTION_FLAG(SOL_NETLINK, NETLINK_EXT_ACK, struct netlink_socket, extended_acks)},
    {OPTION_FLAG(SOL_NETLINK, NETLINK_CAP_ACK, struct netlink_socket, short_acks)},
    {OPTION_FLAG(SOL_NETLINK, NETLINK_NO_ENOBUFS, struct netlink_socket, quiet_overruns)},
    {OPTION_FLAG(SOL_NETLINK, NETLINK_PKTINFO, struct netlink_socket, packet_info)},
    {OPTION_FLAG(SOL_NETLINK, NETLINK_BROADCAST_ERROR, struct netlink_socket, broadcast_errors)},
    {SOL_NETLINK, NETLINK_LIST_MEMBERSHIPS, .get = list_memberships},
    {SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, .set = join},
    {SOL_NETLINK, NETLINK_DROP_MEMBERSHIP, .set = leave},
    {0},
};

static const struct socket_ops netlink_ops = {
    .bind = netlink_bind,
    .name = netlink_name,
    .send = netlink_send,
    .receive = netlink_receive,
    .poll = netlink_poll,
    .release = netlink_release,
    .options = (const struct socket_option *const[]){netlink_options, NULL},
    .connect = netlink_connect,
};

int netlink_create(int family, int type, int protocol, struct socket **out)
{
    if (type != SOCK_RAW && type != SOCK_DGRAM)
        return -ESOCKTNOSUPPORT;
    const struct netlink_protocol *known = NULL;
    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++)
        if (protocols[i].number == protocol)
            known = &protocols[i];
    if (!known)
        return -EPROTONOSUPPORT;
    struct netlink_socket *own = socket_allocate(sizeof(*own), &netlink_ops, family, type, protocol);
    if (!own)
        return -ENOMEM;
    own->protocol = known;
    datagram_queue_init(&own->received);
    *out = &own->socket;
    return 0;
}
