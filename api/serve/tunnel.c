#include "api/serve/tunnel.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"

#define READ_BYTES (64 * KIB)
/* How long the other side gets to read what is left, after one has gone. */
#define DRAIN_TIMEOUT_MS 10000

struct side {
    int socket;
    struct buffer pending; /* for this side */
    size_t sent;
    bool has_hung_up;
};

struct tunnel {
    struct MHD_UpgradeResponseHandle *handle;
    struct side client, guest;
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
        ssize_t size = recv(from->socket, data, sizeof(data), MSG_DONTWAIT);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        buffer_truncate(&to->pending, to->sent = 0);
        buffer_append(&to->pending, data, (size_t)size);
    }
    ssize_t sent = send(to->socket, buffer_text(&to->pending) + to->sent, to->pending.size - to->sent,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    to->sent += (size_t)MAX(sent, 0);
    return !to->pending.failed && (sent >= 0 || errno == EAGAIN);
}

/* A hangup is reported whatever is asked for, so a side that has one is left out while it cannot be read. */
static struct pollfd interest(const struct side *side, const struct side *other)
{
    short events = (short)((has_pending(other) ? 0 : POLLIN) | (has_pending(side) ? POLLOUT : 0));
    return (struct pollfd){side->has_hung_up && !events ? -1 : side->socket, events, 0};
}

static void *run(void *context)
{
    struct tunnel *tunnel = context;
    struct side *client = &tunnel->client, *guest = &tunnel->guest;
    while (advance(client, guest) && advance(guest, client)) {
        struct pollfd sources[] = {interest(client, guest), interest(guest, client)};
        if (!poll(sources, ARRAY_SIZE(sources),
                  client->has_hung_up || guest->has_hung_up ? DRAIN_TIMEOUT_MS : -1))
            break;
        client->has_hung_up |= (sources[0].revents & (POLLHUP | POLLERR)) != 0;
        guest->has_hung_up |= (sources[1].revents & (POLLHUP | POLLERR)) != 0;
    }
    close(guest->socket);
    MHD_upgrade_action(tunnel->handle, MHD_UPGRADE_ACTION_CLOSE);
    buffer_free(&client->pending);
    buffer_free(&guest->pending);
    memory_free(tunnel);
    return NULL;
}

void tunnel_start(struct MHD_UpgradeResponseHandle *handle, int client, int guest, struct reader to_guest,
                  struct reader to_client)
{
    struct tunnel *tunnel = memory_alloc(sizeof(*tunnel));
    if (tunnel) {
        pthread_t thread;
        *tunnel = (struct tunnel){handle,
                                  {.socket = client, .pending = BUFFER_INIT(MIB)},
                                  {.socket = guest, .pending = BUFFER_INIT(MIB)}};
        buffer_append(&tunnel->client.pending, to_client.data, to_client.size);
        buffer_append(&tunnel->guest.pending, to_guest.data, to_guest.size);
        /* Not in the connection's own thread: under TLS, that one has to go on encrypting. */
        if (!pthread_create(&thread, NULL, run, tunnel)) {
            pthread_detach(thread);
            return;
        }
        buffer_free(&tunnel->client.pending);
        buffer_free(&tunnel->guest.pending);
        memory_free(tunnel);
    }
    close(guest);
    MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}
