#include "api/serve/clients.h"

#include <gnutls/gnutls.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "api/serve/server.h"
#include "base/fd.h"
#include "base/list.h"
#include "base/memory.h"
#include "base/waiting.h"

#define LINGER_TIMEOUT (2 * SECOND)

static const int64_t timeouts[] = {
    [CLIENT_IDLE] = 120 * SECOND, [CLIENT_ASKING] = 20 * SECOND,     [CLIENT_UPLOADING] = 60 * SECOND,
    [CLIENT_SERVED] = TIME_NEVER, [CLIENT_STREAMING] = 300 * SECOND,
};

struct client {
    struct MHD_Connection *connection;
    int socket;
    char *target;
    bool is_surplus;
    /* Under `lock`. A client that was cut off is in no list. */
    struct list node;
    enum client_phase phase;
    int64_t since;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list clients = LIST_INIT(clients);
static size_t count;

static void append_reply(struct buffer *out, unsigned status, const char *type, const void *body, size_t size)
{
    buffer_printf(out,
                  "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: %s\r\nContent-Length: %zu\r\n\r\n",
                  status, MHD_get_reason_phrase_for(status), type, size);
    buffer_append(out, body, size);
}

static void forget(struct client *client)
{
    count -= !list_empty(&client->node);
    list_remove(&client->node);
}

/* Its thread then sees the end of the socket. A TLS session is that thread's alone, so it gets no reply. */
static void cut_off(struct client *client)
{
    static const char body[] = "{\"code\":408,\"message\":\"the request did not arrive in time\"}\n";
    if (!server.has_tls && (client->phase == CLIENT_ASKING || client->phase == CLIENT_UPLOADING)) {
        AUTO_BUFFER struct buffer reply = BUFFER_INIT(KIB);
        append_reply(&reply, MHD_HTTP_REQUEST_TIMEOUT, "application/json", body, strlen(body));
        send(client->socket, reply.data, reply.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
    shutdown(client->socket, SHUT_RDWR);
    forget(client);
}

static bool make_room(void)
{
    struct client *oldest = NULL;
    list_for_each (client, &clients, struct client, node)
        if (client->phase <= CLIENT_ASKING && (!oldest || client->since < oldest->since))
            oldest = client;
    if (oldest)
        cut_off(oldest);
    return oldest;
}

static struct client *add_client(struct MHD_Connection *connection)
{
    struct client *client = memory_alloc(sizeof(*client));
    if (!client)
        return NULL;
    client->connection = connection;
    client->socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    client->since = clock_now();
    client->is_surplus = count >= server.max_connections && !make_room();
    list_append(&clients, &client->node);
    count++;
    return client;
}

void clients_notify(void *unused, struct MHD_Connection *connection, void **context,
                    enum MHD_ConnectionNotificationCode code)
{
    struct client *client = *context;
    pthread_mutex_lock(&lock);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *context = add_client(connection);
    } else if (client) {
        forget(client);
        memory_free(client->target);
        memory_free(client);
    }
    pthread_mutex_unlock(&lock);
}

struct client *client_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

void *clients_begin_request(void *unused, const char *target, struct MHD_Connection *connection)
{
    struct client *client = client_of(connection);
    if (client) {
        memory_free(client->target);
        client->target = memory_string(target ?: "");
        client_set_phase(client, CLIENT_ASKING);
    }
    return NULL;
}

int client_socket(const struct client *client)
{
    return client->socket;
}

const char *client_target(const struct client *client)
{
    return client->target ?: "";
}

bool client_is_surplus(const struct client *client)
{
    return client->is_surplus;
}

void client_set_phase(struct client *client, enum client_phase phase)
{
    pthread_mutex_lock(&lock);
    client->phase = phase;
    client->since = clock_now();
    pthread_mutex_unlock(&lock);
}

static gnutls_session_t session_of(const struct client *client)
{
    return MHD_get_connection_info(client->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
}

static ssize_t tls_result(ssize_t result)
{
    return result >= 0 ? result : gnutls_error_is_fatal((int)result) ? -ECONNRESET : -EAGAIN;
}

ssize_t client_receive(struct client *client, void *data, size_t size)
{
    return server.has_tls ? tls_result(gnutls_record_recv(session_of(client), data, size))
                          : errno_result(recv(client->socket, data, size, MSG_DONTWAIT));
}

ssize_t client_send(struct client *client, const void *data, size_t size)
{
    return server.has_tls ? tls_result(gnutls_record_send(session_of(client), data, size))
                          : errno_result(send(client->socket, data, size, MSG_DONTWAIT | MSG_NOSIGNAL));
}

void client_interrupt(struct client *client, unsigned status, const char *type, const void *body, size_t size)
{
    AUTO_BUFFER struct buffer reply = BUFFER_INIT(MIB);
    append_reply(&reply, status, type, body, size);
    client_set_phase(client, CLIENT_IDLE);
    client_send(client, reply.data, reply.size);
    shutdown(client->socket, SHUT_WR);

    char ignored[64 * KIB];
    int64_t deadline = clock_now() + LINGER_TIMEOUT, left;
    while ((left = deadline - clock_now()) > 0 && waiting_for_input(client->socket, left))
        if (recv(client->socket, ignored, sizeof(ignored), MSG_DONTWAIT) <= 0)
            break;
}

void clients_expire(void)
{
    pthread_mutex_lock(&lock);
    int64_t now = clock_now();
    list_for_each_safe (client, &clients, struct client, node)
        if (now - client->since > timeouts[client->phase])
            cut_off(client);
    pthread_mutex_unlock(&lock);
}

size_t clients_count(void)
{
    pthread_mutex_lock(&lock);
    size_t result = count;
    pthread_mutex_unlock(&lock);
    return result;
}
