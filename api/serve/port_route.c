/*
 * Forwards a request to a guest's own HTTP server, on a connection of its own, and streams the reply back.
 * The reply starts only once the request's body is complete, as libmicrohttpd has it.
 */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "api/serve/access.h"
#include "api/serve/clients.h"
#include "api/serve/guest_reply.h"
#include "api/serve/instance.h"
#include "api/serve/routes.h"
#include "api/serve/tunnel.h"
#include "base/fd.h"
#include "base/memory.h"
#include "runtime/sandbox/network.h"

#define READ_BYTES (64 * KIB)
#define SEND_TIMEOUT (60 * SECOND)
/* Of a body that the guest has stopped reading, while its reply waits. */
#define MAX_UNREAD_BYTES (64 * MIB)
#define MAX_INTERIM_REPLIES 16

struct forward {
    int guest;
    bool sends_chunks, asks_upgrade;
    uint64_t unread;
    struct buffer input; /* from the guest */
    size_t consumed;     /* of `input` */
    struct body body;
};

static struct reader text_reader(const char *text)
{
    return READER_INIT(text, strlen(text));
}

static int fail(struct request *request, const char *what)
{
    return request_fail(request, MHD_HTTP_BAD_GATEWAY, "port %u of the sandbox: %s", request->port, what);
}

/* A guest that has closed its end may still have replied, so that is no failure yet. */
static int send_all(struct request *request, const struct buffer *bytes)
{
    struct forward *forward = request->state;
    struct reader rest = READER_INIT(bytes->data, bytes->size);
    if (bytes->failed)
        return error_set(&request->error, ENOMEM, "out of memory");
    while (rest.size && !forward->unread) {
        ssize_t sent = send(forward->guest, rest.data, rest.size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            break;
        if (sent < 0 && request_wait(request, forward->guest, POLLOUT, SEND_TIMEOUT))
            return fail(request, "its server does not read the request");
        reader_take(&rest, (size_t)MAX(sent, 0));
    }
    forward->unread += rest.size;
    return forward->unread > MAX_UNREAD_BYTES ? fail(request, "its server has closed the connection") : 0;
}

static bool has_control_character(const char *text)
{
    for (; *text; text++)
        if (((uint8_t)*text < ' ' && *text != '\t') || *text == 0x7f)
            return true;
    return false;
}

/* The guest never gets the key, nor what has brought the request to it. */
static enum MHD_Result append_field(void *head, enum MHD_ValueKind kind, const char *name, const char *value)
{
    if (value && !guest_reply_is_hop_field(text_reader(name)) &&
        strcasecmp(name, MHD_HTTP_HEADER_HOST) != 0 && strncasecmp(name, "E2B-", strlen("E2B-")) != 0 &&
        !has_control_character(name) && !has_control_character(value) &&
        !access_is_same_secret(strrchr(value, ' ') ? strrchr(value, ' ') + 1 : value, server.key))
        buffer_printf(head, "%s: %s\r\n", name, value);
    return MHD_YES;
}

static void append_host(struct buffer *head, const struct request *request)
{
    static const char placeholder[] = "${PORT}";
    const char *mask = request->instance->spec.host_mask, *at;
    buffer_printf(head, "Host: %s", *mask ? "" : request_header(request, MHD_HTTP_HEADER_HOST));
    for (; (at = strstr(mask, placeholder)); mask = at + strlen(placeholder))
        buffer_printf(head, "%.*s%u", (int)(at - mask), mask, request->port);
    buffer_printf(head, "%s\r\n", mask);
}

static void free_forward(void *state)
{
    struct forward *forward = state;
    fd_close(&forward->guest);
    buffer_free(&forward->input);
    memory_free(forward);
}

static int begin(struct request *request)
{
    const char *target = client_target(request->client),
               *upgrade = request_header(request, MHD_HTTP_HEADER_UPGRADE);
    const char *length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (has_control_character(target) || has_control_character(request->method) || strchr(target, ' ') ||
        has_control_character(request_header(request, MHD_HTTP_HEADER_HOST)))
        return error_set(&request->error, EINVAL,
                         "the request's line or its Host has a space or a control character");
    struct forward *forward = request->state = memory_alloc(sizeof(*forward));
    if (!forward)
        return error_set(&request->error, ENOMEM, "out of memory");
    request->release = free_forward;
    forward->input = BUFFER_INIT(MIB);
    forward->sends_chunks = request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    forward->asks_upgrade = upgrade && !strcasecmp(upgrade, "websocket");
    forward->guest = sandbox_dial(&request->sandbox, request->port, &request->error);
    if (forward->guest < 0)
        return forward->guest == -ECONNREFUSED ? fail(request, "nothing listens there") : forward->guest;

    AUTO_BUFFER struct buffer head = BUFFER_INIT(MIB);
    buffer_printf(&head, "%s %s HTTP/1.1\r\n", request->method, target);
    append_host(&head, request);
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, append_field, &head);
    if (forward->sends_chunks)
        buffer_printf(&head, "Transfer-Encoding: chunked\r\n");
    else if (length)
        buffer_printf(&head, "Content-Length: %llu\r\n", strtoull(length, NULL, 10));
    buffer_printf(&head, "Connection: %s\r\n\r\n",
                  forward->asks_upgrade ? "Upgrade\r\nUpgrade: websocket" : "close");
    return send_all(request, &head);
}

static int receive(struct request *request, const char *data, size_t size)
{
    const struct forward *forward = request->state;
    AUTO_BUFFER struct buffer piece = BUFFER_INIT(MAX_REPLY_BYTES);
    message_add_data(&piece, READER_INIT(data, size), forward->sends_chunks);
    return send_all(request, &piece);
}

static struct reader unconsumed(const struct forward *forward)
{
    return READER_INIT(buffer_text(&forward->input) + forward->consumed,
                       forward->input.size - forward->consumed);
}

/* Waits for as long as the client does. Returns how many bytes came, 0 at the end, or -errno. */
static ssize_t read_more(struct request *request)
{
    struct forward *forward = request->state;
    struct buffer *input = &forward->input;
    struct reader rest = unconsumed(forward);
    if (forward->consumed)
        memmove(input->data, rest.data, rest.size);
    buffer_truncate(input, rest.size);
    forward->consumed = 0;

    int err = request_wait(request, forward->guest, POLLIN, TIME_NEVER);
    char *room = err ? NULL : buffer_extend(input, READ_BYTES);
    ssize_t size = room ? errno_result(recv(forward->guest, room, READ_BYTES, 0)) : err ?: -ENOMEM;
    buffer_truncate(input, rest.size + (size_t)MAX(size, 0));
    return size;
}

/* Skips interim replies. `out` points into the input. */
static int read_head(struct request *request, struct guest_reply *out)
{
    struct forward *forward = request->state;
    for (int interim = 0; interim < MAX_INTERIM_REPLIES; interim++) {
        long size;
        while (!(size = message_measure_head(unconsumed(forward))))
            if (read_more(request) <= 0)
                return fail(request, "its server has closed the connection without a reply");
        if (size < 0 || !guest_reply_parse(READER_INIT(unconsumed(forward).data, (size_t)size), out))
            break;
        forward->consumed += (size_t)size;
        if (out->status >= MHD_HTTP_OK ||
            (out->status == MHD_HTTP_SWITCHING_PROTOCOLS && forward->asks_upgrade))
            return 0;
    }
    return fail(request, "its server's reply is not valid HTTP/1");
}

static int fill(struct request *request, struct buffer *out)
{
    struct forward *forward = request->state;
    struct reader rest = unconsumed(forward), part;
    enum body_step step;
    while ((step = body_next(&forward->body, &rest, &part)) == BODY_DATA)
        buffer_append(out, part.data, part.size);
    forward->consumed = forward->input.size - rest.size;
    if (step != BODY_NEEDS_MORE)
        return step == BODY_ENDED ? STREAM_END : -EPROTO;
    ssize_t size = out->size ? 1 : read_more(request);
    if (!size)
        return forward->body.stage == BODY_UNTIL_CLOSE ? STREAM_END : -EPROTO;
    return (int)MIN(size, 0);
}

/*
 * This keeps the connection's thread, and leaves `decrypted` unused: under TLS, libmicrohttpd 0.9.75 relays
 * to that socket four bytes at a time.
 */
static void on_upgrade(void *context, struct MHD_Connection *connection, void *unused, const char *early,
                       size_t early_size, MHD_socket decrypted, struct MHD_UpgradeResponseHandle *handle)
{
    struct request *request = context;
    struct forward *forward = request->state;
    client_set_phase(request->client, CLIENT_SERVED);
    tunnel_run(request->client, forward->guest, READER_INIT(early, early_size), unconsumed(forward));
    fd_close(&forward->guest);
    MHD_upgrade_action(handle, MHD_UPGRADE_ACTION_CLOSE);
}

static int start_reply(struct request *request, const struct guest_reply *reply)
{
    struct forward *forward = request->state;
    if (reply->status == MHD_HTTP_SWITCHING_PROTOCOLS) {
        request->status = reply->status;
        request->response = MHD_create_response_for_upgrade(on_upgrade, request);
        return request->response ? request_add_header(request, MHD_HTTP_HEADER_UPGRADE, "websocket")
                                 : error_set(&request->error, ENOMEM, "out of memory");
    }
    const struct http1_framing *framing = &reply->framing;
    forward->body = framing->has_length || framing->chunked ? body_start(framing)
                                                            : (struct body){.stage = BODY_UNTIL_CLOSE};
    if (reply->status == MHD_HTTP_NO_CONTENT)
        return request_reply(request, reply->status, NULL, NULL, 0);
    return request_reply_stream(request, reply->status, NULL,
                                framing->has_length ? framing->length : MHD_SIZE_UNKNOWN, fill);
}

static int relay_reply(struct request *request)
{
    const struct forward *forward = request->state;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    struct guest_reply reply = {0};
    struct http1_field field;
    buffer_printf(&text, "%s", forward->sends_chunks ? "0\r\n\r\n" : "");
    int err = send_all(request, &text) ?: read_head(request, &reply) ?: start_reply(request, &reply);
    while (!err && message_take_field(&reply.fields, &field) > 0) {
        buffer_truncate(&text, 0);
        buffer_printf(&text, "%.*s%c%.*s", (int)field.name.size, field.name.data, 0, (int)field.value.size,
                      field.value.data);
        /* libmicrohttpd refuses an empty value, which is then left out. */
        if (!text.failed && !guest_reply_is_hop_field(field.name))
            MHD_add_response_header(request->response, text.data, text.data + field.name.size + 1);
    }
    return err;
}

const struct route port_route = {NULL, "**", ROUTE_PORT, relay_reply, begin, receive};
