/* A guest's TCP connection to port 53, which ends in the broker. It takes one query at a time. */
#include <errno.h>
#include <netinet/in.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "broker/egress/dns.h"
#include "broker/egress/flow.h"
#include "broker/egress/resolver.h"
#include "broker/egress/virtual_interface.h"

#define LARGEST_REPLY (16 * KIB)

struct resolver_stream {
    struct flow flow;
    struct resolver_client client;
    struct audit_actor actor;
    uint8_t framed[sizeof(uint16_t) + DNS_DATAGRAM_BYTES];
    size_t size;
};

static void hang_up(struct resolver_stream *stream)
{
    loop_remove(&stream->flow.inner);
    shutdown(stream->flow.inner.fd, SHUT_RDWR);
}

/* A guest that lets the pair fill up with replies loses the connection. */
static void send_reply(struct resolver_client *client, const struct ip_endpoint *server,
                       struct reader message)
{
    struct resolver_stream *stream = container_of(client, struct resolver_stream, client);
    uint16_t length = htons((uint16_t)message.size);
    struct iovec parts[] = {{&length, sizeof(length)}, {(void *)message.data, message.size}};
    ssize_t sent =
        sendmsg(stream->flow.inner.fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (sent != (ssize_t)(sizeof(length) + message.size) || loop_add(&stream->flow.inner, EPOLLIN))
        hang_up(stream);
}

/*
 * The size of the query being received, with its length prefix; or of the prefix alone until that has
 * arrived.
 */
static size_t framed_size(const struct resolver_stream *stream)
{
    return sizeof(uint16_t) + reader_be16(&READER_INIT(stream->framed, stream->size));
}

static void receive_query(struct loop_watch *watch, uint32_t events)
{
    struct resolver_stream *stream = container_of(watch, struct resolver_stream, flow.inner);
    long size =
        errno_result(recv(watch->fd, stream->framed + stream->size, framed_size(stream) - stream->size, 0));
    if (size == -EAGAIN)
        return;
    stream->size += (size_t)MAX(size, 0);
    if (size <= 0 || framed_size(stream) > sizeof(stream->framed))
        return hang_up(stream);
    if (stream->size < framed_size(stream))
        return;
    struct reader query = READER_INIT(stream->framed + sizeof(uint16_t), stream->size - sizeof(uint16_t));
    stream->size = 0;
    loop_remove(watch);
    if (!resolver_ask(&stream->client, stream->actor, &(struct ip_endpoint){0}, query))
        hang_up(stream);
}

static void destroy(struct flow *flow)
{
    resolver_forget(&container_of(flow, struct resolver_stream, flow)->client);
    flow_destroy(flow);
}

static const struct flow_ops resolver_stream_ops = {.inner_ready = receive_query, .destroy = destroy};

int resolver_stream_open(const struct network_request *request, struct network_reply *reply)
{
    struct flow *flow;
    AUTO_CLOSE int end =
        flow_create(sizeof(struct resolver_stream), &resolver_stream_ops, SOCK_STREAM, reply, &flow);
    if (end < 0)
        return end;
    struct resolver_stream *stream = container_of(flow, struct resolver_stream, flow);
    stream->client = (struct resolver_client){LARGEST_REPLY, send_reply};
    stream->actor = request->actor;
    reply->local.address = virtual_interface_address(&request->remote.address);
    flow_signal(flow);
    if (!loop_add(&flow->inner, EPOLLIN))
        return fd_take(&end);
    destroy(flow);
    return -ENOBUFS;
}
