#include "api/serve/tunnel.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"

#define READ_BYTES (64 * KIB)
/* How long the other side gets to read what is left, after one has gone. */
#define DRAIN_TIMEOUT_MS 10000

struct side {
    int socket;
    struct client *client; /* NULL for the guest */
    struct buffer pending; /* for this side */
    size_t sent;
    bool has_hung_up;
};

static bool has_pending(const struct side *side)
{
    return side->sent < side->pending.size;
}

/* Moves what it can from `from` to `to`. Returns false once that direction has ended. */
static bool advance(struct side *from, struct side *to)
{
    if (!has_pending(to)) {
        char data[READ_BYTES];
        ssize_t size = from->client ? client_receive(from->client, data, sizeof(data))
                                    : errno_result(recv(from->socket, data, sizeof(data), MSG_DONTWAIT));
        if (size <= 0)
            return size == -EAGAIN;
        buffer_truncate(&to->pending, to->sent = 0);
        buffer_append(&to->pending, data, (size_t)size);
    }
    const char *rest = buffer_text(&to->pending) + to->sent;
    size_t size = to->pending.size - to->sent;
    ssize_t sent = to->client ? client_send(to->client, rest, size)
                              : errno_result(send(to->socket, rest, size, MSG_DONTWAIT | MSG_NOSIGNAL));
    to->sent += (size_t)MAX(sent, 0);
    return !to->pending.failed && (sent >= 0 || sent == -EAGAIN);
}

/* A hangup is reported whatever is asked for, so a side that has one is left out while it cannot be read. */
static struct pollfd interest(const struct side *side, const struct side *other)
{
    short events = (short)((has_pending(other) ? 0 : POLLIN) | (has_pending(side) ? POLLOUT : 0));
    return (struct pollfd){side->has_hung_up && !events ? -1 : side->socket, events, 0};
}

void tunnel_run(struct client *client, int guest, struct reader to_guest, struct reader to_client)
{
    struct side outer = {.socket = client_socket(client), .client = client, .pending = BUFFER_INIT(MIB)};
    struct side inner = {.socket = guest, .pending = BUFFER_INIT(MIB)};
    buffer_append(&outer.pending, to_client.data, to_client.size);
    buffer_append(&inner.pending, to_guest.data, to_guest.size);
    while (advance(&outer, &inner) && advance(&inner, &outer)) {
        struct pollfd sources[] = {interest(&outer, &inner), interest(&inner, &outer)};
        if (!poll(sources, ARRAY_SIZE(sources),
                  outer.has_hung_up || inner.has_hung_up ? DRAIN_TIMEOUT_MS : -1))
            break;
        outer.has_hung_up |= (sources[0].revents & (POLLHUP | POLLERR)) != 0;
        inner.has_hung_up |= (sources[1].revents & (POLLHUP | POLLERR)) != 0;
    }
    buffer_free(&outer.pending);
    buffer_free(&inner.pending);
}
