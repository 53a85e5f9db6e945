#include "proxy/connection.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/memory.h"
#include "proxy/authority.h"
#include "proxy/reports.h"
#include "proxy/roots.h"
#include "proxy/transport.h"

#define ROUNDS_PER_TURN 16

struct connection {
    struct session session;
    struct transport guest, server;
    struct timer again; /* gives other connections their turn first */
    struct timer quiet;
    bool may_hold; /* the server has sent something since the echo filter was last released */
};

static size_t connection_count;

/* The record of an open exchange goes first: the broker may exit once the server's socket is closed. */
static void destroy(struct connection *connection)
{
    session_free(&connection->session);
    transport_close(&connection->guest);
    transport_close(&connection->server);
    loop_disarm(&connection->again);
    loop_disarm(&connection->quiet);
    memory_free(connection);
    connection_count--;
}

static void note_server(struct connection *connection)
{
    struct session *session = &connection->session;
    const struct transport *server = &connection->server;
    session->server_is_ready = server->established;
    session->server_was_cut = server->was_cut;
    if (!server->failure || !server->tls || *session->server_failure)
        return;
    long verdict = SSL_get_verify_result(server->tls);
    if (verdict == X509_V_OK)
        snprintf(session->server_failure, sizeof(session->server_failure), "the TLS handshake failed: %s",
                 server->failure);
    else
        snprintf(session->server_failure, sizeof(session->server_failure),
                 "the server's certificate is not trusted: %s (SSL_CERT_FILE names further authorities)",
                 X509_verify_cert_error_string(verdict));
    report_warning("%s: %s", session->authority, session->server_failure);
}

/* Clients also just close a connection that they turn out not to need, which is worth no line. */
static void note_guest(struct connection *connection)
{
    const char *failure = connection->guest.failure, *authority = connection->session.authority;
    connection->guest.failure = NULL;
    if (failure && strstr(failure, "application protocol"))
        report_warning("%s: a client does not offer HTTP/1.1, and the proxy does not speak HTTP/2",
                       authority);
    else if (failure && (strstr(failure, "certificate") || strstr(failure, "unknown ca")))
        report_warning(
            "%s: a client does not trust the proxy's authority, which is in the job's $SSL_CERT_FILE",
            authority);
}

static bool move(struct connection *connection)
{
    struct session *session = &connection->session;
    bool heard = !session->is_over && transport_receive(&connection->server);
    /* As on a direct connection, the guest's handshake ends only after the server's. */
    bool guest_may_talk =
        connection->server.established || session->server.ended || connection->guest.peer_gone;
    bool moved = (guest_may_talk && transport_receive(&connection->guest)) || heard;
    if (heard)
        loop_disarm(&connection->quiet);
    connection->may_hold |= heard;
    note_server(connection);
    note_guest(connection);
    moved |= session_advance(session);
    moved |= transport_send(&connection->server);
    moved |= transport_send(&connection->guest);
    return moved;
}

/*
 * A guest that has closed its socket waits for no reply, but what it has sent still goes out. Otherwise the
 * guest is the one to close, so that it can read a refusal even while it is still sending.
 */
static bool is_spent(struct connection *connection)
{
    struct session *session = &connection->session;
    enum exchange_stage stage = session->exchange.request_stage;
    bool has_said_all = session->guest.ended && (stage == EXCHANGE_DONE || stage == EXCHANGE_UPGRADED);
    if (connection->guest.peer_gone && has_said_all)
        session->is_over = true;
    if (session->guest.ended && !connection->guest.established)
        session->is_over = true;
    if (stage == EXCHANGE_UPGRADED && has_said_all && !session->guest.input.size)
        transport_finish(&connection->server, true);
    if (!session->is_over)
        return false;

    transport_finish(&connection->guest, !session->is_broken);
    transport_finish(&connection->server, true);
    if (transport_is_flushed(&connection->server) && connection->server.watch.fd >= 0) {
        session_record(session,
                       stage != EXCHANGE_UPGRADED && connection->guest.peer_gone ? "the job hung up" : NULL);
        transport_close(&connection->server);
    }
    return connection->server.watch.fd < 0 && transport_is_flushed(&connection->guest) &&
           session->guest.ended;
}

/* It may destroy the connection. */
static void pump(struct connection *connection)
{
    const struct session *session = &connection->session;
    int rounds = 0;
    while (rounds < ROUNDS_PER_TURN && move(connection))
        rounds++;
    if (rounds == ROUNDS_PER_TURN)
        return loop_arm(&connection->again, clock_now());
    if (is_spent(connection))
        return destroy(connection);
    /* While the guest is slow to read, it is not the server that is quiet. */
    if (connection->may_hold && session->exchange.filter.held.size && !connection->quiet.armed &&
        session->guest.output.size < SESSION_HIGH_WATER)
        loop_arm(&connection->quiet, clock_now() + session_quiet_time(session));
}

static void on_again(struct timer *timer)
{
    pump(container_of(timer, struct connection, again));
}

static void on_quiet(struct timer *timer)
{
    struct connection *connection = container_of(timer, struct connection, quiet);
    connection->may_hold = false;
    session_release(&connection->session);
    pump(connection);
}

static void guest_ready(struct loop_watch *watch, uint32_t events)
{
    struct connection *connection = container_of(watch, struct connection, guest.watch);
    transport_note_events(&connection->guest, events);
    pump(connection);
}

static void server_ready(struct loop_watch *watch, uint32_t events)
{
    struct connection *connection = container_of(watch, struct connection, server.watch);
    transport_note_events(&connection->server, events);
    pump(connection);
}

/* Returns the guest's socket, or -1. A read stops after the bytes that a descriptor came with. */
static int take_early_bytes(int server, char *bytes, size_t size)
{
    AUTO_CLOSE int guest = -1;
    ssize_t first = fd_receive(server, bytes, size, &guest);
    if (first <= 0 || ((size_t)first < size &&
                       recv(server, bytes + first, size - (size_t)first, 0) != (ssize_t)size - first))
        return -1;
    return fd_take(&guest);
}

void connection_open(const struct proxy_order *order, int server)
{
    static char early[PROXY_MAX_EARLY_BYTES];
    size_t early_size = MIN(order->early_size, sizeof(early));
    int guest = take_early_bytes(server, early, early_size);
    if (connection_count == PROXY_MAX_CONNECTIONS)
        report_warning("the proxy has %d connections, and closes further ones", PROXY_MAX_CONNECTIONS);
    struct connection *connection =
        guest >= 0 && connection_count < PROXY_MAX_CONNECTIONS ? memory_alloc(sizeof(*connection)) : NULL;
    if (!connection) {
        fd_close(&guest);
        fd_close(&server);
        return;
    }
    connection_count++;
    connection->again.expire = on_again;
    connection->quiet.expire = on_quiet;
    struct session *session = &connection->session;
    session_init(session, order);
    SSL *to_guest = order->tls ? authority_serve(session->host) : NULL;
    SSL *to_server = order->tls ? roots_connect(session->host) : NULL;
    bool opened = transport_open(&connection->guest, guest, to_guest, &session->guest, guest_ready);
    opened &= transport_open(&connection->server, server, to_server, &session->server, server_ready);
    buffer_append(&connection->guest.early, early, early_size);
    if (!opened || connection->guest.early.failed || (order->tls && (!to_guest || !to_server)))
        destroy(connection);
}
