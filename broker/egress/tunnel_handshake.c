#include "broker/egress/tunnel_handshake.h"

#include <errno.h>
#include <nettle/base64.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/net/endpoint.h"

#define SOCKS_VERSION 5
#define SOCKS_LOGIN_VERSION 1
#define SOCKS_CONNECT 1
#define SOCKS_FORBIDDEN 2

enum socks_method {
    SOCKS_ANONYMOUS = 0,
    SOCKS_PASSWORD = 2,
};

enum socks_address {
    SOCKS_V4 = 1,
    SOCKS_NAME = 3,
    SOCKS_V6 = 4,
};

static PRINTF_LIKE(3, 4) size_t fail(struct tunnel_handshake *handshake, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(handshake->cause, sizeof(handshake->cause), format, arguments);
    va_end(arguments);
    handshake->stage = TUNNEL_FAILED;
    handshake->error = error;
    return 0;
}

static size_t fail_login(struct tunnel_handshake *handshake)
{
    return fail(handshake, EACCES, "%s",
                handshake->proxy->has_login
                    ? "refused the login"
                    : "asks for a login, which goes before its host as USER:PASSWORD@");
}

static size_t fail_protocol(struct tunnel_handshake *handshake)
{
    return fail(handshake, ECONNREFUSED, "does not answer in %s",
                handshake->proxy->kind == PROXY_HTTP ? "HTTP" : "SOCKS5");
}

static void write_connect(const struct tunnel_handshake *handshake, struct buffer *request)
{
    AUTO_BUFFER struct buffer target = BUFFER_INIT(KIB), login = BUFFER_INIT(TUNNEL_MAX_MESSAGE_BYTES);
    egress_destination_print(&target, handshake->name, &handshake->destination);
    buffer_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", buffer_text(&target), buffer_text(&target));
    if (handshake->proxy->has_login) {
        buffer_printf(&login, "%s:%s", handshake->proxy->user, handshake->proxy->password);
        buffer_printf(request, "Proxy-Authorization: Basic ");
        char *encoded = buffer_extend(request, BASE64_ENCODE_RAW_LENGTH(login.size));
        if (encoded)
            base64_encode_raw(encoded, login.size, (const uint8_t *)buffer_text(&login));
        buffer_printf(request, "\r\n");
    }
    buffer_printf(request, "\r\n");
}

/* The size of the head, with its empty line; or 0. Some proxies end their lines with LF alone. */
static size_t measure_head(struct reader bytes)
{
    for (size_t at = 1; at < bytes.size; at++)
        if (bytes.data[at] == '\n' &&
            (bytes.data[at - 1] == '\n' || (at > 1 && !memcmp(bytes.data + at - 2, "\n\r", 2))))
            return at + 1;
    return 0;
}

static size_t read_http_reply(struct tunnel_handshake *handshake, struct reader bytes)
{
    static const char version[] = "HTTP/1.";
    size_t size = measure_head(bytes);
    if (memcmp(bytes.data, version, MIN(bytes.size, strlen(version))) != 0)
        return fail_protocol(handshake);
    if (!size)
        return 0;
    struct reader head = reader_split(&bytes, size);
    reader_take(&head, strlen("HTTP/1.1 "));
    const char *digits = reader_take(&head, 3);
    int status = digits ? egress_number_parse(digits, 3, 599) : -1;
    if (status < 100)
        return fail_protocol(handshake);
    if (status == 401 || status == 407)
        return fail_login(handshake);
    if (status >= 500)
        return fail(handshake, ECONNREFUSED, "cannot reach it: HTTP %d", status);
    if (status >= 300)
        return fail(handshake, EACCES, "does not allow it: HTTP %d", status);
    if (status >= 200)
        handshake->stage = TUNNEL_OPEN;
    return size;
}

static void write_counted(struct buffer *request, const char *text)
{
    buffer_append(request, &(uint8_t){(uint8_t)strlen(text)}, 1);
    buffer_append(request, text, strlen(text));
}

static void write_socks_request(struct tunnel_handshake *handshake, struct buffer *request)
{
    const struct ip_address *address = &handshake->destination.address;
    uint8_t type = *handshake->name ? SOCKS_NAME : ip_address_is_v4(address) ? SOCKS_V4 : SOCKS_V6;
    buffer_append(request, (uint8_t[]){SOCKS_VERSION, SOCKS_CONNECT, 0, type}, 4);
    if (type == SOCKS_NAME)
        write_counted(request, handshake->name);
    else
        buffer_append(request, ip_address_span(address).iov_base, ip_address_span(address).iov_len);
    buffer_append(request, &(uint16_t){htons(handshake->destination.port)}, sizeof(uint16_t));
    handshake->stage = TUNNEL_SOCKS_REPLY;
}

/* Both the choice of a method and the verdict on a login are a version and one byte. */
static size_t read_socks_greeting(struct tunnel_handshake *handshake, struct reader bytes,
                                  struct buffer *request)
{
    uint8_t version = reader_u8(&bytes), choice = reader_u8(&bytes);
    bool is_method = handshake->stage == TUNNEL_SOCKS_METHOD;
    if (bytes.failed)
        return 0;
    if (is_method && version != SOCKS_VERSION)
        return fail_protocol(handshake);
    if (choice == SOCKS_ANONYMOUS) {
        write_socks_request(handshake, request);
    } else if (is_method && choice == SOCKS_PASSWORD && handshake->proxy->has_login) {
        buffer_append(request, &(uint8_t){SOCKS_LOGIN_VERSION}, 1);
        write_counted(request, handshake->proxy->user);
        write_counted(request, handshake->proxy->password);
        handshake->stage = TUNNEL_SOCKS_LOGIN;
    } else {
        return fail_login(handshake);
    }
    return 2;
}

static size_t read_socks_reply(struct tunnel_handshake *handshake, struct reader bytes)
{
    size_t available = bytes.size;
    uint8_t version = reader_u8(&bytes), code = reader_u8(&bytes);
    if (version != SOCKS_VERSION)
        return fail_protocol(handshake);
    if (code == SOCKS_FORBIDDEN)
        return fail(handshake, EACCES, "does not allow it");
    if (code)
        return fail(handshake, ECONNREFUSED, "cannot reach it: SOCKS5 reply %u", code);
    uint8_t type = (uint8_t)reader_be16(&bytes);
    if (!bytes.failed && type != SOCKS_V4 && type != SOCKS_NAME && type != SOCKS_V6)
        return fail_protocol(handshake);
    reader_take(&bytes, type == SOCKS_NAME ? reader_u8(&bytes) : type == SOCKS_V4 ? 4 : 16);
    reader_be16(&bytes);
    if (bytes.failed)
        return 0;
    handshake->stage = TUNNEL_OPEN;
    return available - bytes.size;
}

void tunnel_handshake_begin(struct tunnel_handshake *handshake, struct buffer *request)
{
    uint8_t methods = 1 + handshake->proxy->has_login;
    handshake->stage = handshake->proxy->kind == PROXY_HTTP ? TUNNEL_HTTP_REPLY : TUNNEL_SOCKS_METHOD;
    if (handshake->stage == TUNNEL_HTTP_REPLY)
        write_connect(handshake, request);
    else
        buffer_append(request, (uint8_t[]){SOCKS_VERSION, methods, SOCKS_ANONYMOUS, SOCKS_PASSWORD},
                      2U + methods);
}

size_t tunnel_handshake_read(struct tunnel_handshake *handshake, struct reader bytes, struct buffer *request)
{
    if (!bytes.size || handshake->stage >= TUNNEL_OPEN)
        return 0;
    size_t size = handshake->stage == TUNNEL_HTTP_REPLY    ? read_http_reply(handshake, bytes)
                  : handshake->stage == TUNNEL_SOCKS_REPLY ? read_socks_reply(handshake, bytes)
                                                           : read_socks_greeting(handshake, bytes, request);
    if (!size && handshake->stage != TUNNEL_FAILED && bytes.size >= TUNNEL_MAX_MESSAGE_BYTES)
        return fail(handshake, ECONNREFUSED, "sends a reply that is too long");
    return size;
}
