#include "broker/egress/tunnel.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "broker/audit/sink.h"
#include "broker/egress/routing.h"
#include "broker/egress/tunnel_handshake.h"
#include "broker/net/sockets.h"

#define CONNECT_TIMEOUT (10 * SECOND)
#define HANDSHAKE_TIMEOUT (60 * SECOND)
/* A guest that gives up after this long has probably done so because of the proxy. */
#define SLOW_HANDSHAKE (2 * SECOND)
#define MAX_CAUSES_TOLD 16

struct tunnel {
    const struct contact *contact;
    struct loop_watch *watch;
    struct tunnel_handshake handshake;
    struct buffer reply; /* the part that has come of one that is not whole */
    struct timer timeout;
    int64_t started;
    size_t address, attempts;
    bool connected, timed_out;
};

/* Of the proxy's addresses, the one that has answered last. */
static size_t preferred_address;

/* Hashes of the causes that the user has been told of. */
static uint64_t told[MAX_CAUSES_TOLD];
static size_t told_count;

bool tunnel_has_told(const char *cause)
{
    for (size_t i = 0; i < told_count; i++)
        if (told[i] == hash_bytes(0, cause, strlen(cause)))
            return true;
    return false;
}

/* Returns `error`. */
static int report(const struct tunnel *tunnel, int error, const char *what, const char *detail)
{
    const struct proxy_url *url = tunnel->handshake.proxy;
    AUTO_BUFFER struct buffer subject = BUFFER_INIT(KIB), cause = BUFFER_INIT(KIB);
    egress_destination_print(&subject, tunnel->handshake.name, &tunnel->handshake.destination);
    buffer_printf(&cause, "the proxy ");
    egress_destination_print(&cause, url->name, &url->endpoint);
    buffer_printf(&cause, " %s%s", what, detail);
    audit_sink_refusal(tunnel->contact->actor, AUDIT_PROXY, AUDIT_TCP, buffer_text(&subject),
                       buffer_text(&cause));
    if (told_count == MAX_CAUSES_TOLD || tunnel_has_told(buffer_text(&cause)))
        return error;
    told[told_count++] = hash_bytes(0, buffer_text(&cause), cause.size);
    log_error("cannot connect to %s: %s", buffer_text(&subject), buffer_text(&cause));
    return error;
}

/* Shutting the socket down raises an event, so that the failure takes the owner's usual way. */
static void expire(struct timer *timer)
{
    struct tunnel *tunnel = container_of(timer, struct tunnel, timeout);
    tunnel->timed_out = true;
    shutdown(tunnel->watch->fd, SHUT_RDWR);
}

/* `error` is why the last address failed. Returns EINPROGRESS, or an errno once none is left. */
static int connect_to_next_address(struct tunnel *tunnel, int error)
{
    const struct upstream_proxy *proxy = routing_proxy();
    while (tunnel->attempts++ < proxy->address_count) {
        tunnel->address = (tunnel->address + (tunnel->attempts > 1)) % proxy->address_count;
        struct ip_endpoint remote = {proxy->addresses[tunnel->address], proxy->url.endpoint.port};
        int fd = network_connect_tcp(&remote);
        if (fd < 0) {
            error = -fd;
            continue;
        }
        if (tunnel->watch->fd >= 0)
            loop_remove(tunnel->watch);
        fd_close(&tunnel->watch->fd);
        tunnel->watch->fd = fd;
        tunnel->timed_out = false;
        loop_arm(&tunnel->timeout, clock_now() + CONNECT_TIMEOUT);
        return loop_add(tunnel->watch, EPOLLIN | EPOLLOUT | EPOLLET) ? ENOBUFS : EINPROGRESS;
    }
    return report(tunnel, error == ETIMEDOUT ? error : ECONNREFUSED, "cannot be reached: ", strerror(error));
}

/* A message is far smaller than a new socket's buffer. */
static bool send_whole(const struct tunnel *tunnel, const struct buffer *request)
{
    return !request->failed && (!request->size || send(tunnel->watch->fd, request->data, request->size,
                                                       MSG_NOSIGNAL) == (ssize_t)request->size);
}

/* Returns 0 if it has made progress, and otherwise as tunnel_advance(). */
static int take_reply(struct tunnel *tunnel)
{
    char bytes[TUNNEL_MAX_MESSAGE_BYTES];
    struct buffer *reply = &tunnel->reply;
    size_t known = reply->size;
    long size = errno_result(recv(tunnel->watch->fd, bytes, sizeof(bytes) - known, MSG_PEEK));
    if (size == -EAGAIN)
        return EINPROGRESS;
    if (size <= 0)
        return report(tunnel, ECONNREFUSED, "closed the connection without an answer", "");
    buffer_append(reply, bytes, (size_t)size);
    AUTO_BUFFER struct buffer request = BUFFER_INIT(TUNNEL_MAX_MESSAGE_BYTES);
    size_t whole = tunnel_handshake_read(&tunnel->handshake, READER_INIT(reply->data, reply->size), &request);
    if (tunnel->handshake.stage == TUNNEL_FAILED)
        return report(tunnel, tunnel->handshake.error, tunnel->handshake.cause, "");
    recv(tunnel->watch->fd, bytes, whole ? whole - known : (size_t)size, 0);
    if (reply->failed)
        return ENOBUFS;
    if (whole)
        buffer_free(reply);
    return send_whole(tunnel, &request)
               ? 0
               : report(tunnel, ECONNREFUSED, "closed the connection without an answer", "");
}

static int begin_handshake(struct tunnel *tunnel)
{
    AUTO_BUFFER struct buffer request = BUFFER_INIT(TUNNEL_MAX_MESSAGE_BYTES);
    int error = tunnel->timed_out ? ETIMEDOUT : host_socket_take_error(tunnel->watch->fd);
    tunnel_handshake_begin(&tunnel->handshake, &request);
    errno = ENOBUFS;
    if (error || !send_whole(tunnel, &request))
        return !error && errno == EAGAIN ? EINPROGRESS : connect_to_next_address(tunnel, error ?: errno);
    tunnel->connected = true;
    preferred_address = tunnel->address;
    loop_arm(&tunnel->timeout, clock_now() + HANDSHAKE_TIMEOUT);
    return EINPROGRESS;
}

static void destroy(struct tunnel **tunnel)
{
    loop_disarm(&(*tunnel)->timeout);
    buffer_free(&(*tunnel)->reply);
    memory_free(*tunnel);
    *tunnel = NULL;
}

static int proceed(struct tunnel *tunnel)
{
    int result = tunnel->connected ? 0 : begin_handshake(tunnel);
    if (!tunnel->connected)
        return result;
    if (tunnel->timed_out)
        return report(tunnel, ETIMEDOUT, "does not answer", "");
    do
        result = take_reply(tunnel);
    while (!result && tunnel->handshake.stage != TUNNEL_OPEN);
    return result;
}

int tunnel_advance(struct tunnel **tunnel)
{
    int result = proceed(*tunnel);
    if (result != EINPROGRESS)
        destroy(tunnel);
    return result;
}

int tunnel_open(const struct contact *contact, struct loop_watch *watch, struct tunnel **out)
{
    struct tunnel *tunnel = *out = memory_alloc(sizeof(*tunnel));
    if (!tunnel)
        return -ENOBUFS;
    const char *name = routing_is_placeholder(&contact->remote.address) ? contact->name : "";
    *tunnel = (struct tunnel){contact,
                              watch,
                              {&routing_proxy()->url, name, .destination = contact->remote},
                              .reply = BUFFER_INIT(TUNNEL_MAX_MESSAGE_BYTES),
                              .timeout.expire = expire,
                              .started = clock_now(),
                              .address = preferred_address};
    int result = connect_to_next_address(tunnel, EHOSTUNREACH);
    if (result == EINPROGRESS)
        return 0;
    destroy(out);
    return -result;
}

void tunnel_cancel(struct tunnel **tunnel)
{
    if (!*tunnel)
        return;
    if (clock_now() - (*tunnel)->started > SLOW_HANDSHAKE)
        report(*tunnel, ETIMEDOUT, "had not answered when the job gave up", "");
    destroy(tunnel);
}
