#include "broker/egress/upstream.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/random.h>

#include "base/fd.h"
#include "base/net/endpoint.h"
#include "broker/net/sockets.h"

#define TIMEOUT (2 * SECOND)
#define ROUNDS 2
#define LENGTH_BYTES 2

void upstream_cancel(struct upstream_query *query)
{
    loop_disarm(&query->timeout);
    buffer_free(&query->received);
    if (!query->watch.ready)
        return;
    loop_remove(&query->watch);
    fd_close(&query->watch.fd);
    query->watch.ready = NULL;
}

static void give_up_attempt(struct upstream_query *query)
{
    upstream_cancel(query);
    loop_arm(&query->timeout, clock_now());
}

static bool send_question(struct upstream_query *query)
{
    AUTO_BUFFER struct buffer message = BUFFER_INIT(DNS_DATAGRAM_BYTES);
    dns_write_query(&message, query->id, query->name, query->type);
    uint16_t length = htons((uint16_t)message.size);
    struct iovec parts[] = {{&length, query->stream ? sizeof(length) : 0}, {message.data, message.size}};
    query->asked = true;
    return !message.failed &&
           sendmsg(query->watch.fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL) > 0 &&
           !loop_add(&query->watch, EPOLLIN);
}

static void attempt(struct upstream_query *query, bool stream);

/* A datagram that does not match the query may be forged, so keep waiting for the real reply. */
static void take_reply(struct upstream_query *query, struct reader message)
{
    struct dns_answer answer;
    if (!dns_read_answer(message, query->id, query->name, query->type, &answer))
        return;
    if (answer.truncated && !query->stream)
        return attempt(query, true);
    if (answer.code != DNS_SUCCESS && answer.code != DNS_NO_SUCH_NAME)
        return give_up_attempt(query);
    AUTO_BUFFER struct buffer storage = query->received;
    query->received = BUFFER_INIT(0);
    upstream_cancel(query);
    query->done(query, &answer, message);
}

static void on_ready(struct loop_watch *watch, uint32_t events)
{
    struct upstream_query *query = container_of(watch, struct upstream_query, watch);
    if (!query->asked) {
        if (!send_question(query))
            give_up_attempt(query);
        return;
    }
    char bytes[4 * KIB];
    long size = errno_result(recv(watch->fd, bytes, sizeof(bytes), 0));
    if (size == -EAGAIN)
        return;
    if (size <= 0)
        return give_up_attempt(query);
    if (!query->stream)
        return take_reply(query, READER_INIT(bytes, (size_t)size));
    buffer_append(&query->received, bytes, (size_t)size);
    struct reader framed = READER_INIT(query->received.data, query->received.size);
    struct reader message = reader_split(&framed, reader_be16(&framed));
    if (!message.failed)
        take_reply(query, message);
}

/* Each attempt has a new socket, and so a new source port, and a new query id. */
static void attempt(struct upstream_query *query, bool stream)
{
    const struct name_server *server =
        &query->settings->servers[query->attempts % query->settings->server_count];
    int family = ip_address_family(&server->address);
    struct network_request request = {
        .kind = NETWORK_CONNECT,
        .family = family,
        .type = stream ? SOCK_STREAM : SOCK_DGRAM,
        .scope = server->scope,
        .local.address = ip_address_any(family),
        .remote = {server->address, DNS_PORT},
    };
    upstream_cancel(query);
    query->stream = stream;
    query->asked = false;
    query->received = BUFFER_INIT(LENGTH_BYTES + UINT16_MAX);
    query->watch = (struct loop_watch){network_open_ip(&request), on_ready};
    if (query->watch.fd < 0 || getrandom(&query->id, sizeof(query->id), 0) < 0 ||
        loop_add(&query->watch, EPOLLOUT))
        return give_up_attempt(query);
    loop_arm(&query->timeout, clock_now() + TIMEOUT);
}

static void try_next_server(struct timer *timer)
{
    struct upstream_query *query = container_of(timer, struct upstream_query, timeout);
    if (++query->attempts < ROUNDS * query->settings->server_count)
        return attempt(query, false);
    upstream_cancel(query);
    query->done(query, &(struct dns_answer){.code = DNS_SERVER_FAILURE}, READER_INIT("", 0));
}

void upstream_ask(struct upstream_query *query)
{
    query->timeout.expire = try_next_server;
    query->attempts = 0;
    if (query->settings->server_count)
        attempt(query, false);
    else
        give_up_attempt(query);
}
