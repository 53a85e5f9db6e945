#include "broker/egress/http.h"

#include <ctype.h>
#include <strings.h>

#define MAX_DIGITS 15
#define MALFORMED "a malformed HTTP request"

struct head {
    struct finding target, host;
    struct reader h2c; /* the line that offers an upgrade to HTTP/2 */
    uint64_t length;
    bool has_length, chunked, websocket, tunnel, old;
};

static bool is_token(int character)
{
    return isalnum(character) || (character && strchr("!#$%&'*+-.^_`|~", character));
}

static bool is_blank(int character)
{
    return character == ' ' || character == '\t';
}

static bool is_space(int character)
{
    return isspace(character);
}

static bool is_visible(int character)
{
    return character > ' ' && character != 0x7f;
}

static bool is_text(int character)
{
    return is_visible(character) || is_blank(character);
}

static bool is_in_authority(int character)
{
    return character != '/' && character != '?';
}

static struct reader take_while(struct reader *from, bool (*fits)(int character))
{
    size_t size = 0;
    while (size < from->size && fits(from->data[size]))
        size++;
    return reader_split(from, size);
}

/* Consumes `text`, in either case, if it comes next. */
static bool take_text(struct reader *from, const char *text)
{
    size_t size = strlen(text);
    return from->size >= size && !strncasecmp((const char *)from->data, text, size) &&
           reader_take(from, size);
}

static bool equals(struct reader bytes, const char *text)
{
    return take_text(&bytes, text) && !bytes.size;
}

static bool contains(struct reader bytes, const char *text)
{
    for (; bytes.size; reader_u8(&bytes))
        if (take_text(&bytes, text))
            return true;
    return false;
}

static bool take_number(struct reader *from, unsigned base, uint64_t *out)
{
    size_t digits = 0;
    for (*out = 0; from->size && (base == 16 ? isxdigit(*from->data) : isdigit(*from->data)); digits++) {
        int digit = tolower(reader_u8(from));
        *out = *out * base + (unsigned)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
    }
    return digits && digits <= MAX_DIGITS;
}

/* Returns 1 and the line without its CRLF, 0 if it has not ended, or -1 if it has a control character. */
static int take_line(struct reader *from, struct reader *line)
{
    *line = take_while(from, is_text);
    if (take_text(from, "\r\n"))
        return 1;
    return !from->size || equals(*from, "\r") ? 0 : -1;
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
    take_while(&bytes, is_space);
    struct reader method = take_while(&bytes, is_token);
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
    bool request = contains(rest, "HTTP/") || (equals(method, "GET") && contains(rest, "/"));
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
    if (!take_text(&text, ":"))
        return finding;
    int number = egress_number_parse((const char *)text.data, text.size, UINT16_MAX);
    finding.port = (uint16_t)number;
    return number > 0 ? finding : FINDING_FAULT(MALFORMED);
}

/* These return NULL, or what is wrong with the request. */

static const char *read_request_line(struct reader line, struct head *head)
{
    struct reader method = take_while(&line, is_token);
    bool spaced = take_text(&line, " ");
    struct reader target = take_while(&line, is_visible);
    if (equals(line, " HTTP/2.0"))
        return "HTTP/2 without TLS";
    head->old = equals(line, " HTTP/1.0");
    if (!method.size || !spaced || !(head->old || equals(line, " HTTP/1.1")))
        return MALFORMED;

    head->tunnel = equals(method, "CONNECT");
    if (head->tunnel)
        head->target = read_authority(target, 443);
    else if (take_text(&target, "http://"))
        head->target = read_authority(take_while(&target, is_in_authority), 80);
    else if (take_text(&target, "https://"))
        head->target = read_authority(take_while(&target, is_in_authority), 443);
    else if (!equals(target, "*") && !take_text(&target, "/"))
        return MALFORMED;
    return head->target.fault;
}

static const char *read_field(struct reader line, struct head *head)
{
    struct reader whole = line, name = take_while(&line, is_token);
    if (!name.size || !take_text(&line, ":"))
        return MALFORMED;
    take_while(&line, is_blank);
    while (line.size && is_blank(line.data[line.size - 1]))
        line.size--;

    bool framed = head->has_length || head->chunked;
    if (equals(name, "Host")) {
        if (head->host.name[0])
            return "an HTTP request with two Host headers";
        head->host = read_authority(line, 0);
        return head->host.fault;
    }
    if (equals(name, "Content-Length")) {
        head->has_length = true;
        return framed || !take_number(&line, 10, &head->length) || line.size ? MALFORMED : NULL;
    }
    if (equals(name, "Transfer-Encoding")) {
        head->chunked = true;
        return framed || head->old || !equals(line, "chunked") ? MALFORMED : NULL;
    }
    if (equals(name, "Upgrade") && equals(line, "h2c"))
        head->h2c = whole;
    head->websocket |= equals(name, "Upgrade") && equals(line, "websocket");
    return NULL;
}

/* Up to an empty line. `read_line` is for the first, and the others are fields. */
static struct finding read_lines(struct reader bytes, struct head *head,
                                 const char *(*read_line)(struct reader line, struct head *head))
{
    for (size_t available = bytes.size;; read_line = read_field) {
        struct reader line;
        int taken = take_line(&bytes, &line);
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
    if (head.tunnel && (head.chunked || head.length))
        return FINDING_FAULT(MALFORMED);
    client->body_left = head.length;
    if (head.chunked)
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
    int taken = take_line(&bytes, &line);
    if (taken <= 0)
        return FINDING_FAULT(taken ? MALFORMED : NULL);
    if (client->stage == HTTP_CHUNK_END) {
        client->stage = HTTP_CHUNK_SIZE;
    } else {
        if (!take_number(&line, 16, &client->body_left))
            return FINDING_FAULT(MALFORMED);
        client->stage = client->body_left ? HTTP_CHUNK_END : HTTP_TRAILERS;
        /* Some servers let a quoted extension run over the end of the line. */
        if (!contains(line, "\"") && take_text(&line, ";"))
            line.size = 0;
    }
    return line.size ? FINDING_FAULT(MALFORMED) : (struct finding){.size = available - bytes.size};
}

static struct finding read_trailers(struct http_client *client, struct reader bytes)
{
    /* Trailers are parsed as if Host and the framing fields had been seen, so that a repeat is refused. */
    struct head head = {.host.name = "seen", .chunked = true};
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
