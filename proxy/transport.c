#include "proxy/transport.h"

#include <errno.h>
#include <openssl/err.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/buffer_queue.h"
#include "base/fd.h"

#define READ_BYTES (64 * KIB)
/* A peer that makes TLS answer it, as with key updates, but never reads, reaches this. */
#define MAX_UNSENT_BYTES MIB

/* Returns how many bytes it has read, 0 at the end, or -1 if there are none yet. */
static long read_socket(struct transport *transport, void *room, size_t size)
{
    if (transport->early.size) {
        size = MIN(size, transport->early.size);
        memcpy(room, transport->early.data, size);
        buffer_drop(&transport->early, size);
        return (long)size;
    }
    long length = transport->readable ? errno_result(recv(transport->watch.fd, room, size, 0)) : -EAGAIN;
    /* A short read has emptied the socket, and more data will raise a new event. */
    if (length == -EAGAIN || (length > 0 && (size_t)length < size && !transport->peer_finished))
        transport->readable = false;
    return length == -EAGAIN ? -1 : MAX(length, 0);
}

static int read_records(BIO *bio, char *room, int size)
{
    long length = read_socket(BIO_get_data(bio), room, (size_t)size);
    BIO_clear_retry_flags(bio);
    if (length < 0)
        BIO_set_retry_read(bio);
    return (int)length;
}

/* Records are gathered, so that many leave with one call. */
static int write_records(BIO *bio, const char *bytes, int size)
{
    struct transport *transport = BIO_get_data(bio);
    buffer_append(&transport->unsent, bytes, (size_t)size);
    return transport->unsent.failed ? -1 : size;
}

static long control_records(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static bool attach_tls(struct transport *transport)
{
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "transport"))) {
        BIO_meth_set_read(method, read_records);
        BIO_meth_set_write(method, write_records);
        BIO_meth_set_ctrl(method, control_records);
    }
    BIO *bio = method ? BIO_new(method) : NULL;
    if (!bio)
        return false;
    BIO_set_data(bio, transport);
    SSL_set_bio(transport->tls, bio, bio);
    SSL_set_read_ahead(transport->tls, 1);
    SSL_set_default_read_buffer_len(transport->tls, READ_BYTES);
    return true;
}

bool transport_open(struct transport *transport, int fd, SSL *tls, struct session_side *side,
                    void (*ready)(struct loop_watch *watch, uint32_t events))
{
    *transport = (struct transport){
        {fd, ready},        tls, side, BUFFER_INIT(PROXY_MAX_EARLY_BYTES), BUFFER_INIT(MAX_UNSENT_BYTES),
        .established = !tls};
    return (!tls || attach_tls(transport)) &&
           !loop_add(&transport->watch, EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET);
}

void transport_close(struct transport *transport)
{
    if (transport->watch.fd >= 0)
        loop_remove(&transport->watch);
    fd_close(&transport->watch.fd);
    SSL_free(transport->tls);
    transport->tls = NULL;
    buffer_free(&transport->early);
    buffer_free(&transport->unsent);
    transport->side->ended = transport->peer_gone = transport->finished = true;
}

void transport_note_events(struct transport *transport, uint32_t events)
{
    transport->peer_finished |= !!(events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR));
    transport->peer_gone |= !!(events & (EPOLLHUP | EPOLLERR));
    transport->readable |= events & EPOLLIN || transport->peer_finished;
    transport->writable |= !!(events & EPOLLOUT);
}

static void end_input(struct transport *transport, int error)
{
    transport->side->ended = true;
    transport->was_cut = error != SSL_ERROR_ZERO_RETURN;
    if (!transport->established)
        transport->failure = ERR_reason_error_string(ERR_peek_error()) ?: "the connection was closed";
    ERR_clear_error();
}

static bool shake_hands(struct transport *transport)
{
    int error = SSL_get_error(transport->tls, SSL_do_handshake(transport->tls));
    if (error == SSL_ERROR_NONE)
        transport->established = true;
    else if (error != SSL_ERROR_WANT_READ)
        end_input(transport, error);
    return error != SSL_ERROR_WANT_READ;
}

/* Returns as read_socket() does. */
static long read_plain(struct transport *transport, void *room, size_t size)
{
    if (!transport->tls) {
        long length = read_socket(transport, room, size);
        transport->side->ended = !length;
        return length;
    }
    if (!transport->readable && !transport->early.size && !SSL_has_pending(transport->tls))
        return -1;
    int length = SSL_read(transport->tls, room, (int)size), error = SSL_get_error(transport->tls, length);
    if (error == SSL_ERROR_NONE || error == SSL_ERROR_WANT_READ)
        return length > 0 ? length : -1;
    end_input(transport, error);
    return 0;
}

bool transport_receive(struct transport *transport)
{
    static char room[READ_BYTES];
    struct session_side *side = transport->side;
    bool moved = !side->ended && !transport->established && shake_hands(transport);
    while (!side->ended && transport->established && side->input.size < SESSION_MAX_INPUT_BYTES) {
        long length = read_plain(transport, room, sizeof(room));
        if (length < 0)
            break;
        buffer_append(&side->input, room, (size_t)length);
        side->ended |= side->input.failed;
        moved = true;
    }
    return moved;
}

static bool encrypt(struct transport *transport)
{
    struct buffer *plain = &transport->side->output;
    if (!plain->size || !transport->established || transport->unsent.size)
        return false;
    int size = (int)MIN(plain->size, MAX_UNSENT_BYTES / 2);
    if (SSL_write(transport->tls, plain->data, size) != size) {
        transport->peer_gone = true;
        ERR_clear_error();
    }
    buffer_drop(plain, (size_t)size);
    return true;
}

bool transport_send(struct transport *transport)
{
    bool moved = transport->tls && !transport->peer_gone && encrypt(transport);
    struct buffer *bytes = transport->tls ? &transport->unsent : &transport->side->output;
    if (transport->peer_gone) {
        moved |= transport->side->output.size;
        buffer_drop(&transport->side->output, transport->side->output.size);
        buffer_drop(bytes, bytes->size);
    }
    if (!bytes->size || !transport->writable)
        return moved;
    long sent = errno_result(send(transport->watch.fd, bytes->data, bytes->size, MSG_NOSIGNAL));
    if (sent > 0)
        buffer_drop(bytes, (size_t)sent);
    transport->writable = sent != -EAGAIN;
    transport->peer_gone |= sent < 0 && sent != -EAGAIN;
    return moved || sent != -EAGAIN;
}

bool transport_is_flushed(const struct transport *transport)
{
    return transport->peer_gone ||
           (!transport->unsent.size && (!transport->side->output.size || !transport->established));
}

void transport_finish(struct transport *transport, bool orderly)
{
    if (!transport_is_flushed(transport) || transport->peer_gone)
        return;
    if (!transport->finished && transport->tls && transport->established && orderly) {
        SSL_shutdown(transport->tls);
        ERR_clear_error();
        transport_send(transport);
    }
    transport->finished = true;
    if (transport_is_flushed(transport))
        shutdown(transport->watch.fd, SHUT_WR);
}
