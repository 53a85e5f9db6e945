/* What a guest sends: each request is judged, and written out again with the secrets' values in it. */
#include <ctype.h>
#include <stdio.h>

#include "policy/http_rule.h"
#include "protocol/audit_record.h"
#include "proxy/http/path.h"
#include "proxy/http/session.h"
#include "proxy/reports.h"
#include "proxy/rules.h"

#define MAX_METHOD_BYTES 32
#define MAX_REWRITTEN_BYTES (4 * MESSAGE_MAX_HEAD_BYTES)
#define MALFORMED "it is malformed, or its framing is ambiguous"
#define OTHER_HOST "it names another host than its connection does"

/* Fields by which servers and their front ends let a request go to another host, path or method. */
static const char *const host_overrides[] = {"X-Forwarded-Host",     "X-Forwarded-Server", "X-Host",
                                             "X-HTTP-Host-Override", "X-Original-Host",    NULL};
static const char *const request_overrides[] = {
    "X-HTTP-Method-Override", "X-HTTP-Method",   "X-Method-Override",  "X-Original-Method",
    "X-Forwarded-Method",     "X-Original-URL",  "X-Original-URI",     "X-Rewrite-URL",
    "X-Override-URL",         "X-Forwarded-URI", "X-Forwarded-Prefix", NULL};
static const char *const framing_fields[] = {"Content-Length", "Transfer-Encoding", NULL};
/* The proxy writes its own, and offers no upgrade but to WebSocket. */
static const char *const hop_fields[] = {"Connection", "Upgrade",          "HTTP2-Settings",
                                         "Keep-Alive", "Proxy-Connection", NULL};
/* These ask for a reply in which the echo filter could not see a value whole. */
static const char *const obscuring_fields[] = {
    "Accept-Encoding",          "TE", "A-IM", "Accept-Charset", "Range", "If-Range", "Request-Range",
    "Sec-WebSocket-Extensions", NULL};

struct request {
    struct session *session;
    struct egress_destination destination;
    bool restricted;   /* by --allow-http */
    bool sends_values; /* rather than only finding the stand-ins */
    struct http1_framing framing;
    bool has_host, closes, keeps_alive, upgrades;
    secret_set used;
    struct buffer head; /* as it goes out */
    unsigned status;    /* of a refusal */
};

/* Servers that pass fields on as CGI variables take an underscore for a dash. */
static bool is_one_of(struct reader name, const char *const *names)
{
    for (; *names; names++) {
        size_t i = 0;
        while (i < name.size && tolower(name.data[i] == '_' ? '-' : name.data[i]) == tolower((*names)[i]))
            i++;
        if (i == name.size && !(*names)[i])
            return true;
    }
    return false;
}

/* Whether HOST[:PORT] is the connection's. */
static bool is_own_authority(const struct session *session, struct reader text)
{
    char copy[PROXY_NAME_BYTES + sizeof(".:65535")];
    struct egress_rule parsed;
    if (text.size >= sizeof(copy))
        return false;
    snprintf(copy, sizeof(copy), "%.*s", (int)text.size, text.data);
    if (strpbrk(copy, " */") || egress_rule_parse(copy, &parsed, &(struct error){0}) ||
        (parsed.port && parsed.port != session->order.server.port))
        return false;
    if (parsed.kind != EGRESS_ADDRESSES)
        return !strcmp(parsed.name, session->order.name);
    return !*session->order.name && ip_address_equal(&parsed.address, &session->order.server.address);
}

static bool is_in_authority(int character)
{
    return character != '/' && character != '?';
}

static bool is_in_path(int character)
{
    return character != '?';
}

static bool is_in_parameter(int character)
{
    return character != '&' && character != ';' && character != '?';
}

static bool is_in_key(int character)
{
    return character != '=';
}

/* PHP reads ".method" as "_method". */
static bool overrides_method(struct reader query)
{
    while (reader_u8(&query)) {
        AUTO_BUFFER struct buffer decoded = BUFFER_INIT(query.size);
        struct reader parameter = http1_take_while(&query, is_in_parameter);
        struct reader key = http1_take_while(&parameter, is_in_key);
        http_path_decode((const char *)key.data, key.size, &decoded);
        if (is_one_of(READER_INIT(decoded.data, decoded.size),
                      (const char *[]){"-method", ".method", "$httpMethod", "X-HTTP-Method-Override", NULL}))
            return true;
    }
    return false;
}

/* These return NULL, or why the request is refused. */

static const char *read_path(struct request *request, struct reader path)
{
    struct exchange *exchange = &request->session->exchange;
    AUTO_BUFFER struct buffer sent = BUFFER_INIT(MAX_REWRITTEN_BYTES),
                              normal = BUFFER_INIT(MAX_REWRITTEN_BYTES);
    const char *ambiguity = path_resolve(path, &sent, &normal);
    path_spell(ambiguity ? path : READER_INIT(normal.data, normal.size), &exchange->path);
    if (!request->restricted) {
        buffer_append(&request->head, path.data, path.size);
        return NULL;
    }
    if (ambiguity)
        return ambiguity;
    buffer_append(&request->head, sent.data, sent.size);
    return http_rules_allow(&proxy_rules.http, &request->destination, buffer_text(&exchange->method),
                            buffer_text(&normal))
               ? NULL
               : AUDIT_NO_RULE_ALLOWS;
}

/* An absolute target goes out as a path. */
static const char *read_target(struct request *request, struct reader target)
{
    const struct session *session = request->session;
    if (memchr(target.data, '#', target.size))
        return "its target has a fragment";
    bool is_absolute = http1_take_text(&target, session->order.tls ? "https://" : "http://");
    if (is_absolute && !is_own_authority(session, http1_take_while(&target, is_in_authority)))
        return OTHER_HOST;
    struct reader path = http1_take_while(&target, is_in_path);
    if (is_absolute && !path.size)
        path = READER_INIT("/", 1);
    if (!path.size || *path.data != '/')
        return "its target is not a path on its connection's host";
    const char *refusal = read_path(request, path);
    buffer_append(&request->head, target.data, target.size);
    return refusal
               ?: request->restricted && overrides_method(target) ? "its query overrides its method"
                                                                  : NULL;
}

static const char *malformed(struct request *request)
{
    request->status = 400;
    return MALFORMED;
}

static const char *read_first_line(struct request *request, struct reader *head)
{
    struct exchange *exchange = &request->session->exchange;
    struct http1_request_line parts = {0};
    struct reader line;
    bool valid = http1_take_line(head, &line) > 0 && http1_read_request_line(line, &parts);
    if (parts.http2) {
        request->status = 505;
        return "the proxy speaks HTTP/1.1, not HTTP/2";
    }
    if (!valid || parts.method.size > MAX_METHOD_BYTES)
        return malformed(request);
    buffer_append(&exchange->method, parts.method.data, parts.method.size);
    exchange->is_old = request->framing.old = parts.old;
    for (size_t i = 0; i < parts.method.size; i++)
        if (!isupper(parts.method.data[i]) && parts.method.data[i] != '-')
            return malformed(request);
    if (http1_equals(parts.method, "CONNECT"))
        return "a tunnel would pass unjudged";
    if (exchange->secrets && (http1_equals(parts.method, "TRACE") || http1_equals(parts.method, "TRACK")))
        return "that method asks for an echo of the secret";
    buffer_printf(&request->head, "%s ", buffer_text(&exchange->method));
    const char *refusal = read_target(request, parts.target);
    buffer_printf(&request->head, " HTTP/1.%d\r\n", !parts.old);
    return refusal;
}

static const char *check_override(const struct request *request, const struct http1_field *field)
{
    bool is_forwarded = http1_equals(field->name, "Forwarded") && http1_contains(field->value, "host");
    if (is_forwarded ||
        (is_one_of(field->name, host_overrides) && !is_own_authority(request->session, field->value)))
        return "a header overrides its host";
    return request->restricted && is_one_of(field->name, request_overrides)
               ? "a header overrides its method or its path"
               : NULL;
}

static void note_hop_field(struct request *request, const struct http1_field *field)
{
    if (http1_equals(field->name, "Connection")) {
        request->closes |= http1_contains(field->value, "close");
        request->keeps_alive |= http1_contains(field->value, "keep-alive");
    }
    request->upgrades |= http1_equals(field->name, "Upgrade") && http1_equals(field->value, "websocket");
}

static void add_field(struct request *request, const struct http1_field *field)
{
    struct exchange *exchange = &request->session->exchange;
    struct buffer *head = &request->head;
    size_t start = head->size;
    buffer_printf(head, "%.*s: ", (int)field->name.size, field->name.data);
    request->used |= secrets_swap(exchange->secrets, field->value, head, &exchange->filter);
    buffer_append(head, "\r\n", 2);
    if (request->sends_values || head->failed)
        return;
    buffer_truncate(head, start);
    message_add_field(head, field);
}

static const char *read_field(struct request *request, const struct http1_field *field)
{
    if (is_one_of(field->name, framing_fields))
        return http1_is_framing(field) && http1_read_framing(field, &request->framing) ? NULL
                                                                                       : malformed(request);
    if (http1_equals(field->name, "Host")) {
        if (request->has_host)
            return malformed(request);
        request->has_host = true;
        message_add_field(&request->head, field);
        return is_own_authority(request->session, field->value) ? NULL : OTHER_HOST;
    }
    if (is_one_of(field->name, hop_fields))
        note_hop_field(request, field);
    else if (!request->session->exchange.secrets || !is_one_of(field->name, obscuring_fields))
        add_field(request, field);
    return check_override(request, field);
}

static void add_own_fields(struct request *request)
{
    struct exchange *exchange = &request->session->exchange;
    struct buffer *head = &request->head;
    if (exchange->secrets)
        buffer_printf(head, "Accept-Encoding: identity\r\n");
    if (request->framing.chunked)
        buffer_printf(head, "Transfer-Encoding: chunked\r\n");
    else if (request->framing.has_length)
        buffer_printf(head, "Content-Length: %ju\r\n", (uintmax_t)request->framing.length);
    if (exchange->asks_for_websocket)
        buffer_printf(head, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (request->closes || request->keeps_alive)
        buffer_printf(head, "Connection: %s\r\n", request->closes ? "close" : "keep-alive");
    buffer_append(head, "\r\n", 2);
}

static const char *read_head(struct request *request, struct reader head)
{
    struct exchange *exchange = &request->session->exchange;
    struct http1_field field;
    const char *refusal = read_first_line(request, &head), *method = buffer_text(&exchange->method);
    for (int taken; !refusal && (taken = message_take_field(&head, &field));)
        refusal = taken < 0 ? malformed(request) : read_field(request, &field);
    if (refusal || !request->has_host)
        return refusal ?: malformed(request);
    bool has_body = request->framing.chunked || request->framing.length;
    /* A server that ignores such a body would take it for the next request. */
    if (request->restricted && has_body && (!strcmp(method, "GET") || !strcmp(method, "HEAD")))
        return "it has a body, which its method does not take";
    exchange->asks_for_websocket = request->upgrades && !has_body && !strcmp(method, "GET");
    add_own_fields(request);
    request->status = 431;
    return request->head.failed || exchange->filter.failed ? "its head is too long" : NULL;
}

static void report_uses(const struct request *request)
{
    const struct session *session = request->session;
    for (unsigned i = 0; i < SECRETS_MAX; i++) {
        if (!(request->used >> i & 1))
            continue;
        if (request->sends_values)
            report_send(&(struct report){PROXY_USE, session->order.actor,
                                         .strings = {secrets_name(i), session->authority}});
        else
            report_warning("--secret %s: %s got only the stand-in, since the request was in plain HTTP",
                           secrets_name(i), session->authority);
    }
}

static void send_head(struct request *request)
{
    struct session *session = request->session;
    struct exchange *exchange = &session->exchange;
    exchange->is_open = true;
    if (!session->server_is_ready)
        return session_fail(session, session->server_failure);
    report_uses(request);
    secrets_teach(exchange->secrets, &exchange->filter);
    buffer_append(&session->server.output, request->head.data, request->head.size);
    exchange->request_body = body_start(&request->framing);
    exchange->request_chunked = request->framing.chunked;
    exchange->request_stage = EXCHANGE_BODY;
}

static void take_head(struct session *session, struct reader *input)
{
    if (!session->server_is_ready && !*session->server_failure)
        return;
    /* An empty line may come before a request. */
    if (http1_take_text(input, "\r\n"))
        return;
    long size = message_measure_head(*input);
    if (size < 0)
        return session_refuse(session, 431, "its head is longer than 64 KiB");
    if (!size) {
        session->is_over = session->guest.ended;
        return;
    }
    struct request request = {session, session_destination(session), .status = 403,
                              .sends_values = session->order.tls || session->order.is_local,
                              .head = BUFFER_INIT(MAX_REWRITTEN_BYTES)};
    request.restricted = http_rules_restrict(&proxy_rules.http, &request.destination);
    session->exchange.secrets = secrets_of_host(&request.destination);
    const char *refusal = read_head(&request, reader_split(input, (size_t)size));
    if (refusal)
        session_refuse(session, request.status, refusal);
    else
        send_head(&request);
    buffer_free(&request.head);
}

/* Some servers merge trailers with the head, so none may be a field that the head is judged by. */
static bool pass_trailers(struct session *session, struct reader trailers)
{
    AUTO_BUFFER struct buffer fields = BUFFER_INIT(MAX_REWRITTEN_BYTES);
    struct http1_field field;
    for (int taken; (taken = message_take_field(&trailers, &field));) {
        if (taken < 0 || is_one_of(field.name, (const char *[]){"Host", "Forwarded", NULL}) ||
            is_one_of(field.name, framing_fields) || is_one_of(field.name, hop_fields) ||
            is_one_of(field.name, host_overrides) || is_one_of(field.name, request_overrides) ||
            is_one_of(field.name, obscuring_fields))
            return false;
        message_add_field(&fields, &field);
    }
    buffer_printf(&session->server.output, "0\r\n%s\r\n", buffer_text(&fields));
    return true;
}

static void take_body(struct session *session, struct reader *input)
{
    struct exchange *exchange = &session->exchange;
    struct reader part;
    enum body_step step = body_next(&exchange->request_body, input, &part);
    if (step == BODY_DATA) {
        exchange->sent += part.size;
        message_add_data(&session->server.output, part, exchange->request_chunked);
    } else if (step == BODY_NEEDS_MORE) {
        if (session->guest.ended)
            session_cut(session, "the request's body ended early");
    } else if (step == BODY_ENDED && (!exchange->request_chunked || pass_trailers(session, part))) {
        exchange->request_stage = EXCHANGE_DONE;
    } else {
        session_refuse(session, 400, MALFORMED);
    }
}

void request_advance(struct session *session, struct reader *input)
{
    struct exchange *exchange = &session->exchange;
    if (exchange->request_stage == EXCHANGE_HEAD) {
        take_head(session, input);
    } else if (exchange->request_stage == EXCHANGE_BODY) {
        take_body(session, input);
    } else if (exchange->reply_stage == EXCHANGE_UPGRADED) {
        exchange->request_stage = EXCHANGE_UPGRADED;
        exchange->sent += input->size;
        message_add_data(&session->server.output, reader_split(input, input->size), false);
    }
}
