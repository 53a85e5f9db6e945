/* What a server sends. From a host that has secrets, every byte passes the echo filter. */
#include "proxy/http/session.h"

#define MAX_FILTERED_BYTES (8 * MIB)
#define MALFORMED "the server's reply is malformed, or its framing is ambiguous"

struct reply {
    struct reader first_line, fields;
    unsigned status;
    struct http1_framing framing;
    bool is_compressed, has_unknown_coding, is_websocket;
};

static void note_coding(struct reply *reply, struct reader coding)
{
    bool known =
        http1_equals(coding, "gzip") || http1_equals(coding, "x-gzip") || http1_equals(coding, "deflate");
    if (!coding.size || http1_equals(coding, "identity"))
        return;
    reply->has_unknown_coding |= !known || reply->is_compressed;
    reply->is_compressed = true;
}

static bool read_head(struct reader head, struct reply *reply)
{
    struct reader line;
    if (http1_take_line(&head, &line) <= 0 ||
        !http1_read_status_line(line, &reply->status, &reply->framing.old))
        return false;
    reply->first_line = line;
    reply->fields = head;
    struct http1_field field;
    for (int taken; (taken = message_take_field(&head, &field));) {
        if (taken < 0 || (http1_is_framing(&field) && !http1_read_framing(&field, &reply->framing)))
            return false;
        if (http1_equals(field.name, "Content-Encoding"))
            note_coding(reply, field.value);
        reply->is_websocket |= http1_equals(field.name, "Upgrade") && http1_equals(field.value, "websocket");
    }
    return true;
}

/* Whether a field of the server's is no longer true of what the guest gets. */
static bool is_outdated(const struct exchange *exchange, const struct http1_field *field, bool reframed)
{
    if (http1_is_framing(field))
        return reframed;
    if (http1_equals(field->name, "Connection") || http1_equals(field->name, "Keep-Alive"))
        return reframed && exchange->is_last;
    return (exchange->inflater && http1_equals(field->name, "Content-Encoding")) ||
           (exchange->secrets && http1_equals(field->name, "Accept-Ranges")) ||
           http1_equals(field->name, "Alt-Svc");
}

/* Appends a head's fields, without the empty line. Returns false if they are malformed. */
static bool pass_fields(struct session *session, struct reader fields, bool reframed)
{
    struct exchange *exchange = &session->exchange;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    struct http1_field field;
    int taken;
    while ((taken = message_take_field(&fields, &field)) > 0)
        if (!is_outdated(exchange, &field, reframed))
            message_add_field(&text, &field);
    echo_filter_apply(&exchange->filter, READER_INIT(text.data, text.size), &session->guest.output);
    session->guest.output.failed |= text.failed;
    return !taken;
}

static void pass_head(struct session *session, const struct reply *reply, bool reframed)
{
    struct exchange *exchange = &session->exchange;
    struct buffer *out = &session->guest.output;
    echo_filter_apply(&exchange->filter, reply->first_line, out);
    buffer_append(out, "\r\n", 2);
    pass_fields(session, reply->fields, reframed);
    if (reframed)
        buffer_printf(out,
                      exchange->reply_chunked ? "Transfer-Encoding: chunked\r\n" : "Connection: close\r\n");
    buffer_append(out, "\r\n", 2);
}

static void start_body(struct session *session, const struct reply *reply)
{
    struct exchange *exchange = &session->exchange;
    const struct http1_framing *framing = &reply->framing;
    if (exchange->secrets && reply->has_unknown_coding)
        return session_fail(session,
                            "the reply is compressed in a way that could hide an echo of the secret");
    if (exchange->secrets && reply->status == 206)
        return session_fail(session, "the reply is a range, which could hide an echo of the secret");
    if (exchange->secrets && reply->is_compressed && !(exchange->inflater = inflater_create()))
        return session_fail(session, "the proxy is out of memory");

    bool until_close = !framing->has_length && !framing->chunked;
    bool keeps_length = framing->has_length && !exchange->inflater && !exchange->filter.changes_length;
    exchange->reply_body = until_close ? (struct body){.stage = BODY_UNTIL_CLOSE} : body_start(framing);
    exchange->is_last = until_close || (!keeps_length && (exchange->is_old || framing->old));
    exchange->reply_chunked = !keeps_length && !exchange->is_last;
    pass_head(session, reply, !keeps_length);
    exchange->filter.keeps_length = keeps_length;
    exchange->reply_stage = EXCHANGE_BODY;
}

static void end_reply(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    exchange->reply_stage = EXCHANGE_DONE;
    session->is_over |= exchange->is_last;
    if (exchange->is_last)
        session_record(session, NULL);
}

static void take_head(struct session *session, struct reader *input)
{
    struct exchange *exchange = &session->exchange;
    struct reply reply = {0};
    long size = message_measure_head(*input);
    if (!size && session->server.ended)
        return session_cut(session, "the server closed the connection");
    if (!size)
        return;
    if (size < 0)
        return session_fail(session, "the head of the server's reply is longer than 64 KiB");
    if (!read_head(reader_split(input, (size_t)size), &reply))
        return session_fail(session, MALFORMED);
    bool switches = reply.status == 101;
    if (switches && !(exchange->asks_for_websocket && reply.is_websocket))
        return session_fail(session, "the server switched to a protocol that the proxy cannot follow");
    if (reply.status < 200 && !switches)
        return pass_head(session, &reply, false);

    exchange->status = reply.status;
    if (!switches && reply.status != 204 && reply.status != 304 &&
        strcmp(buffer_text(&exchange->method), "HEAD") != 0)
        return start_body(session, &reply);
    pass_head(session, &reply, false);
    if (switches)
        exchange->reply_stage = EXCHANGE_UPGRADED;
    else
        end_reply(session);
}

static void add_filtered(struct session *session, const struct buffer *filtered)
{
    session->guest.output.failed |= filtered->failed;
    message_add_data(&session->guest.output, READER_INIT(filtered->data, filtered->size),
                     session->exchange.reply_chunked);
}

static void pass_data(struct session *session, struct reader data)
{
    struct exchange *exchange = &session->exchange;
    AUTO_BUFFER struct buffer filtered = BUFFER_INIT(MAX_FILTERED_BYTES);
    echo_filter_feed(&exchange->filter, data, exchange->reply_chunked ? &filtered : &session->guest.output);
    add_filtered(session, &filtered);
}

/* A body that is cut short loses what the filter holds, which may be the start of a value. */
static void end_body(struct session *session, struct reader trailers)
{
    struct exchange *exchange = &session->exchange;
    AUTO_BUFFER struct buffer filtered = BUFFER_INIT(MAX_FILTERED_BYTES);
    if (exchange->inflater && !inflater_is_complete(exchange->inflater))
        return session_fail(session, "the reply's compressed body ends early");
    echo_filter_finish(&exchange->filter, &filtered);
    add_filtered(session, &filtered);
    if (exchange->reply_chunked) {
        buffer_printf(&session->guest.output, "0\r\n");
        if (trailers.size && !pass_fields(session, trailers, true))
            return session_fail(session, MALFORMED);
        buffer_printf(&session->guest.output, "\r\n");
    }
    end_reply(session);
}

static void end_with_connection(struct session *session)
{
    if (session->exchange.reply_body.stage != BODY_UNTIL_CLOSE)
        return session_cut(session, "the reply's body ended early");
    end_body(session, READER_INIT("", 0));
    session->is_broken |= session->server_was_cut;
}

static bool take_body(struct session *session, struct reader *input)
{
    struct exchange *exchange = &session->exchange;
    struct reader part = {0};
    if (exchange->inflater && !inflater_read(exchange->inflater, &part)) {
        session_fail(session, "the reply's compressed body is damaged");
        return true;
    }
    if (part.size) {
        pass_data(session, part);
        return true;
    }
    enum body_step step = body_next(&exchange->reply_body, input, &part);
    exchange->received += step == BODY_DATA ? part.size : 0;
    if (step == BODY_DATA && exchange->inflater)
        inflater_feed(exchange->inflater, part);
    else if (step == BODY_DATA)
        pass_data(session, part);
    else if (step == BODY_ENDED)
        end_body(session, part);
    else if (step == BODY_MALFORMED)
        session_fail(session, MALFORMED);
    else if (session->server.ended)
        end_with_connection(session);
    return false;
}

static void take_frames(struct session *session, struct reader *input)
{
    struct exchange *exchange = &session->exchange;
    size_t before = input->size;
    if (!exchange->secrets)
        message_add_data(&session->guest.output, reader_split(input, before), false);
    else if (!websocket_filter(&exchange->websocket, input, &exchange->filter, &session->guest.output))
        session_fail(session, "the server sent a WebSocket frame that is malformed or compressed");
    exchange->received += before - input->size;
    if (session->server.ended) {
        session_record(session, NULL);
        session->is_over = true;
    }
}

bool reply_advance(struct session *session, struct reader *input)
{
    const struct exchange *exchange = &session->exchange;
    /* Between exchanges a server has nothing to say but that it closes. */
    if (exchange->request_stage == EXCHANGE_HEAD || exchange->reply_stage == EXCHANGE_DONE)
        session->is_over = session->server_is_ready && (input->size || session->server.ended);
    else if (exchange->reply_stage == EXCHANGE_HEAD)
        take_head(session, input);
    else if (exchange->reply_stage == EXCHANGE_BODY)
        return take_body(session, input);
    else
        take_frames(session, input);
    return false;
}

void reply_release(struct session *session)
{
    struct exchange *exchange = &session->exchange;
    AUTO_BUFFER struct buffer filtered = BUFFER_INIT(MAX_FILTERED_BYTES);
    if (exchange->reply_stage == EXCHANGE_UPGRADED)
        return websocket_release(&exchange->websocket, &exchange->filter, &session->guest.output);
    echo_filter_release(&exchange->filter, &filtered);
    add_filtered(session, &filtered);
}
