#include "proxy/http/session.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/buffer_queue.h"
#include "base/clock.h"
#include "base/net/endpoint.h"
#include "policy/http_rule.h"
#include "protocol/audit_record.h"
#include "proxy/reports.h"
#include "proxy/rules.h"

/* One piece of input can grow far in the echo filter, if a rotation has made a value short. */
#define MAX_OUTPUT_BYTES (16 * MIB)

static void clear_exchange(struct exchange *exchange)
{
    buffer_free(&exchange->method);
    buffer_free(&exchange->path);
    echo_filter_free(&exchange->filter);
    inflater_destroy(exchange->inflater);
    *exchange = (struct exchange){.method.limit = MIB, .path.limit = MIB};
}

void session_init(struct session *session, const struct proxy_order *order)
{
    const struct session_side side = {.input.limit = MIB, .output.limit = MAX_OUTPUT_BYTES};
    const struct ip_address *address = &order->server.address;
    *session = (struct session){.order = *order, .guest = side, .server = side};
    memcpy(session->host, order->name, sizeof(session->host));
    if (!*order->name)
        inet_ntop(ip_address_family(address), ip_address_span(address).iov_base, session->host,
                  sizeof(session->host));
    snprintf(session->authority, sizeof(session->authority), strchr(session->host, ':') ? "[%s]:%u" : "%s:%u",
             session->host, order->server.port);
    clear_exchange(&session->exchange);
}

void session_free(struct session *session)
{
    session_record(session, session->exchange.reply_stage == EXCHANGE_DONE ? NULL : "the job hung up");
    clear_exchange(&session->exchange);
    buffer_free(&session->guest.input);
    buffer_free(&session->guest.output);
    buffer_free(&session->server.input);
    buffer_free(&session->server.output);
}

struct egress_destination session_destination(const struct session *session)
{
    return (struct egress_destination){session->order.server,
                                       .name = *session->order.name ? session->host : NULL};
}

void session_record(struct session *session, const char *detail)
{
    struct exchange *exchange = &session->exchange;
    if (exchange->is_open)
        report_send(&(struct report){
            PROXY_REQUEST,
            session->order.actor,
            {session->authority, detail, exchange->method.data, exchange->path.data},
            exchange->status,
            .sent = exchange->sent,
            .received = exchange->received,
        });
    exchange->is_open = false;
}

static const char *phrase_of(unsigned status)
{
    switch (status) {
    case 400:
        return "Bad Request";
    case 403:
        return "Forbidden";
    case 431:
        return "Request Header Fields Too Large";
    case 505:
        return "HTTP Version Not Supported";
    default:
        return "Bad Gateway";
    }
}

static void answer(struct session *session, unsigned status, const struct buffer *text)
{
    struct exchange *exchange = &session->exchange;
    session->is_over = true;
    session->is_broken = exchange->reply_stage == EXCHANGE_BODY || exchange->reply_stage == EXCHANGE_UPGRADED;
    if (exchange->reply_stage != EXCHANGE_HEAD)
        return;
    exchange->status = status;
    buffer_printf(&session->guest.output,
                  "HTTP/1.1 %u %s\r\nServer: csbx\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s",
                  status, phrase_of(status), text->size,
                  strcmp(buffer_text(&exchange->method), "HEAD") != 0 ? buffer_text(text) : "");
}

static void list_rules(const struct egress_destination *destination, struct buffer *text)
{
    for (size_t i = 0; i < proxy_rules.http.layer_count; i++) {
        const struct egress_layer *layer = &proxy_rules.http.layers[i];
        for (size_t j = 0; j < layer->count && text->size < 16 * KIB; j++)
            if (egress_rule_leads_to(&layer->rules[j], destination))
                buffer_printf(text, "The host is under --allow-http '%s'\n", layer->rules[j].text);
    }
}

void session_refuse(struct session *session, unsigned status, const char *why)
{
    const struct exchange *exchange = &session->exchange;
    struct egress_destination destination = session_destination(session);
    bool restricted = http_rules_restrict(&proxy_rules.http, &destination);
    AUTO_BUFFER struct buffer subject = BUFFER_INIT(MIB), text = BUFFER_INIT(MIB);
    buffer_printf(&subject, "%s%s%s%s", buffer_text(&exchange->method), exchange->method.size ? " " : "",
                  session->authority, buffer_text(&exchange->path));
    report_send(&(struct report){
        PROXY_REFUSAL, session->order.actor, {subject.data, why}, .by_http_rule = restricted});
    buffer_printf(&text, "csbx refused the request %s: %s\n%s", buffer_text(&subject), why,
                  restricted ? "" : "The host is under --secret\n");
    list_rules(&destination, &text);
    answer(session, status, &text);
    session_record(session, why);
}

void session_fail(struct session *session, const char *why)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(MIB);
    buffer_printf(&text, "csbx: %s: %s\n", session->authority, why);
    if (!*session->server_failure)
        report_warning("%s: %s", session->authority, why);
    answer(session, 502, &text);
    session_record(session, why);
}

void session_cut(struct session *session, const char *why)
{
    session->is_over = session->is_broken = true;
    session_record(session, why);
}

static struct reader input_of(const struct session_side *side)
{
    return READER_INIT(buffer_text(&side->input), side->input.size);
}

/* Returns whether it has made progress. */
static bool step(struct session *session, struct reader *from_guest, struct reader *from_server)
{
    struct exchange *exchange = &session->exchange;
    size_t waiting = from_guest->size + from_server->size;
    enum exchange_stage request_stage = exchange->request_stage, reply_stage = exchange->reply_stage;
    if (exchange->generation != secrets_generation())
        secrets_teach(exchange->secrets, &exchange->filter);
    exchange->generation = secrets_generation();

    bool has_room = session->guest.output.size < SESSION_HIGH_WATER;
    bool moved = has_room && reply_advance(session, from_server);
    if (!session->is_over && session->server.output.size < SESSION_HIGH_WATER &&
        (has_room || request_stage != EXCHANGE_HEAD))
        request_advance(session, from_guest);
    if (session->guest.output.failed || session->server.output.failed)
        session_cut(session, "the proxy is out of memory");
    moved |= waiting != from_guest->size + from_server->size || request_stage != exchange->request_stage ||
             reply_stage != exchange->reply_stage;

    if (exchange->request_stage == EXCHANGE_DONE && exchange->reply_stage == EXCHANGE_DONE) {
        session_record(session, NULL);
        clear_exchange(exchange);
    }
    return moved || session->is_over;
}

bool session_advance(struct session *session)
{
    struct reader from_guest = input_of(&session->guest), from_server = input_of(&session->server);
    bool moved = false;
    while (!session->is_over && step(session, &from_guest, &from_server))
        moved = true;
    buffer_drop(&session->guest.input, session->guest.input.size - (session->is_over ? 0 : from_guest.size));
    buffer_drop(&session->server.input, session->server.input.size - from_server.size);
    return moved;
}

/*
 * Where the server has announced more bytes, a pause is most likely the network's. Such pauses fall at places
 * that a guest can foresee, so they must not show it what the filter holds (see echo_filter.h).
 */
int64_t session_quiet_time(const struct session *session)
{
    return session->exchange.reply_body.left || session->exchange.websocket.left ? SECOND : 10 * MILLISECOND;
}

void session_release(struct session *session)
{
    if (!session->is_over)
        reply_release(session);
}
