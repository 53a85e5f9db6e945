#include "broker/egress/http.h"

#include <ctype.h>

#include "base/net/http1.h"

#define MALFORMED "a malformed HTTP request"

struct head {
    struct finding target, host;
    struct reader h2c; /* the line that offers an upgrade to HTTP/2 */
    struct http1_framing framing;
    bool websocket, tunnel;
};

static bool is_space(int character)
{
    return isspace(character);
}

static bool is_in_authority(int character)
{
    return character != '/' && character != '?';
}

static bool starts_common_method(struct reader method, bool whole)
{
    static const char *const methods[] = {"GET",     "HEAD",    "POST",  "PUT",   "DELETE",
                                          "CONNECT", "OPTIONS", "TRACE", "PATCH", "PRI"};
    for (size_t i = 0; i < ARRAY_SIZE(methods); i++)
        if (!strncmp(methods[i], (const char *)method.data, method.size) &&
            (!whole || !methods[i][method.size]))
            return true;
    return false;
}

enum http_likeness http_recognise(struct reader bytes)
{
    bool full = bytes.size >= FINDING_MAX_BYTES;
    http1_take_while(&bytes, is_space);
    struct reader method = http1_take_while(&bytes, http1_is_token);
    if (!bytes.size && full)
        return method.size ? HTTP_UNLIKE : HTTP_LIKE;
    if (!bytes.size)
        return method.size && starts_common_method(method, false) ? HTTP_PROBABLE : HTTP_POSSIBLE;
    if (!method.size || !is_space(*bytes.data))
        return HTTP_UNLIKE;
    const uint8_t *end = memchr(bytes.data, '\n', bytes.size);
    if (!end)
        return starts_common_method(method, true) ? HTTP_PROBABLE : HTTP_POSSIBLE;
    struct reader rest = reader_split(&bytes, (size_t)(end - bytes.data));
    /* HTTP/0.9 has no version. */
    bool request =
        http1_contains(rest, "HTTP/") || (http1_equals(method, "GET") && http1_contains(rest, "/"));
    return request ? HTTP_LIKE : HTTP_UNLIKE;
}

/* HOST[:PORT], where `port` stands for a missing one. */
static struct finding read_authority(struct reader text, uint16_t port)
{
    struct finding finding = {.port = port};
    const uint8_t *colon = memchr(text.data, ':', text.size);
    struct reader host = reader_split(&text, colon ? (size_t)(colon - text.data) : text.size);
    if (!egress_name_parse((const char *)host.data, host.size, finding.name))
        return FINDING_FAULT("an HTTP request whose host is not a name");
    if (!http1_take_text(&text, ":"))
        return finding;
    int number = egress_number_parse((const char *)text.data, text.size, UINT16_MAX);
    finding.port = (uint16_t)number;
    return number > 0 ? finding : FINDING_FAULT(MALFORMED);
}

/* These return NULL, or what is wrong with the request. */

static const char *read_request_line(struct reader line, struct head *head)
{
    struct http1_request_line parts;
    if (!http1_read_request_line(line, &parts))
        return parts.http2 ? "HTTP/2 without TLS" : MALFORMED;
    struct reader target = parts.target;
    head->framing.old = parts.old;
    head->tunnel = http1_equals(parts.method, "CONNECT");
    if (head->tunnel)
        head->target = read_authority(target, 443);
    else if (http1_take_text(&target, "http://"))
        head->target = read_authority(http1_take_while(&target, is_in_authority), 80);
    else if (http1_take_text(&target, "https://"))
        head->target = read_authority(http1_take_while(&target, is_in_authority), 443);
    else if (!http1_equals(target, "*") && !http1_take_text(&target, "/"))
        return MALFORMED;
    return head->target.fault;
}

static const char *read_field(struct reader line, struct head *head)
{
    struct http1_field field;
    if (!http1_read_field(line, &field))
        return MALFORMED;
    if (http1_equals(field.name, "Host")) {
        if (head->host.name[0])
            return "an HTTP request with two Host headers";
        head->host = read_authority(field.value, 0);
        return head->host.fault;
    }
    if (http1_is_framing(&field))
        return http1_read_framing(&field, &head->framing) ? NULL : MALFORMED;
    if (http1_equals(field.name, "Upgrade") && http1_equals(field.value, "h2c"))
        head->h2c = line;
    head->websocket |= http1_equals(field.name, "Upgrade") && http1_equals(field.value, "websocket");
    return NULL;
}

/* Up to an empty line. `read_line` is for the first, and the others are fields. */
static struct finding read_lines(struct reader bytes, struct head *head,
                                 const char *(*read_line)(struct reader line, struct head *head))
{
    for (size_t available = bytes.size;; read_line = read_field) {
        struct reader line;
        int taken = http1_take_line(&bytes, &line);
        if (taken <= 0)
            return FINDING_FAULT(taken ? MALFORMED : NULL);
        if (!line.size)
            return (struct finding){.size = available - bytes.size};
        const char *fault = read_line(line, head);
        if (fault)
            return FINDING_FAULT(fault);
    }
}

static struct finding read_head(struct http_client *client, struct reader bytes)
{
    struct head head = {0};
    struct finding lines = read_lines(bytes, &head, read_request_line);
    /* An empty line may come before a request. */
    if (lines.size <= strlen("\r\n"))
        return lines;

    head.host.port = 0;
    struct finding finding = head.target.name[0] ? head.target : head.host;
    if (!finding.name[0])
        return FINDING_FAULT("an HTTP request without a Host header");
    if (head.host.name[0] && strcmp(head.host.name, finding.name) != 0)
        return FINDING_FAULT("an HTTP request that names two hosts");
    if (head.tunnel && (head.framing.chunked || head.framing.length))
        return FINDING_FAULT(MALFORMED);
    client->body_left = head.framing.length;
    if (head.framing.chunked)
        client->stage = HTTP_CHUNK_SIZE;
    else if (head.tunnel)
        client->stage = HTTP_TUNNEL;
    else
        client->stage = head.websocket ? HTTP_UPGRADING : HTTP_HEAD;
    finding.size = lines.size;
    /* Without the offer the server stays with HTTP/1, in which the hosts of later requests can be read. */
    if (head.h2c.size) {
        finding.omitted_at = (size_t)(head.h2c.data - bytes.data);
        finding.omitted_size = head.h2c.size + strlen("\r\n");
    }
    return finding;
}

static struct finding read_chunk_line(struct http_client *client, struct reader bytes)
{
    size_t available = bytes.size;
    struct reader line;
    int taken = http1_take_line(&bytes, &line);
    if (taken <= 0)
        return FINDING_FAULT(taken ? MALFORMED : NULL);
    bool ends_chunk = client->stage == HTTP_CHUNK_END;
    if (ends_chunk ? line.size != 0 : !http1_read_chunk_size(line, &client->body_left))
        return FINDING_FAULT(MALFORMED);
    client->stage = ends_chunk ? HTTP_CHUNK_SIZE : client->body_left ? HTTP_CHUNK_END : HTTP_TRAILERS;
    return (struct finding){.size = available - bytes.size};
}

static struct finding read_trailers(struct http_client *client, struct reader bytes)
{
    /* Trailers are parsed as if Host and the framing fields had been seen, so that a repeat is refused. */
    struct head head = {.host.name = "seen", .framing.chunked = true};
    struct finding finding = read_lines(bytes, &head, read_field);
    if (finding.size)
        client->stage = HTTP_HEAD;
    return finding;
}

struct finding http_next(struct http_client *client, struct reader bytes)
{
    if (client->body_left)
        return finding_skip(&client->body_left, bytes.size);
    /* A server that has not agreed takes the first byte of a frame for a bad request, and closes. */
    if (client->stage == HTTP_UPGRADING && bytes.size)
        client->stage = isprint(*bytes.data) || isspace(*bytes.data) ? HTTP_HEAD : HTTP_WEBSOCKET;
    if (client->stage == HTTP_WEBSOCKET)
        return (struct finding){.size = bytes.size};
    if (client->stage == HTTP_CHUNK_SIZE || client->stage == HTTP_CHUNK_END)
        return read_chunk_line(client, bytes);
    return client->stage == HTTP_TRAILERS ? read_trailers(client, bytes) : read_head(client, bytes);
}
