#include <ctype.h>
#include <errno.h>
#include <microhttpd.h>
#include <nettle/base64.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/serve/decode.h"
#include "base/memory.h"
#include "base/text.h"

#define DIGITS "0123456789"

/* The length of the labels that `name` has before `domain`, with their last dot; or -1 if it is not under it.
 */
static ssize_t labels_before(const char *name, const char *domain)
{
    size_t length = strlen(name), tail = strcspn(domain, ":");
    if (length < tail || strncasecmp(name + length - tail, domain, tail) != 0)
        return -1;
    return length == tail || name[length - tail - 1] == '.' ? (ssize_t)(length - tail) : -1;
}

void decode_host(const char *header, const char *domain, struct target_host *out)
{
    char name[EGRESS_NAME_BYTES];
    struct ip_address address;
    *out = (struct target_host){0};
    bool bracketed = header[0] == '[';
    size_t length = strcspn(header + bracketed, bracketed ? "]" : ":");
    if (length >= sizeof(name))
        return;
    snprintf(name, sizeof(name), "%.*s", (int)length, header + bracketed);
    out->is_own = egress_address_parse(name, &address);
    if (out->is_own || !egress_name_parse(header, length, name))
        return;
    ssize_t labels = labels_before(name, domain);
    if (labels < 0)
        labels = labels_before(name, "localhost");
    out->is_own = labels >= 0;

    size_t digits = strspn(name, DIGITS), label = strcspn(name, ".");
    int port = egress_number_parse(name, digits, UINT16_MAX);
    if (labels == (ssize_t)label + 1 && port > 0 && name[digits] == '-') {
        snprintf(out->sandbox, sizeof(out->sandbox), "%.*s", (int)(label - digits - 1), name + digits + 1);
        out->port = (uint16_t)port;
    }
}

bool decode_base64(const char *text, struct buffer *out)
{
    struct base64_decode_ctx context;
    if (strpbrk(text, "-_"))
        base64url_decode_init(&context);
    else
        base64_decode_init(&context);
    size_t start = out->size, length = strlen(text), size = BASE64_DECODE_LENGTH(length);
    uint8_t *bytes = buffer_extend(out, size + 1);
    if (!bytes || length % 4 == 1 || !base64_decode_update(&context, &size, bytes, length, text))
        return false;
    buffer_truncate(out, start + size);
    return true;
}

int decode_basic_user(const char *header, char *out, size_t size, struct error *error)
{
    static const char scheme[] = "Basic ";
    AUTO_BUFFER struct buffer login = BUFFER_INIT(KIB);
    if (strncasecmp(header, scheme, strlen(scheme)) != 0 || !decode_base64(header + strlen(scheme), &login))
        return error_set(error, EKEYREJECTED, "Authorization is not of the form \"Basic base64(USER:)\"");
    size_t length = strcspn(buffer_text(&login), ":");
    if (length >= size || (length < login.size && login.data[length] != ':'))
        return error_set(error, EKEYREJECTED, "the user's name is too long, or has a NUL");
    snprintf(out, size, "%.*s", (int)length, buffer_text(&login));
    return 0;
}

int decode_envelope(struct reader *body, struct error *error)
{
    uint8_t flags = reader_u8(body);
    uint32_t length = reader_be32(body);
    if (body->failed || length != body->size)
        return error_set(error, EINVAL, "the body is not one message in an envelope of its length");
    return flags ? error_set(error, EINVAL, "the envelope has the flags %#x; send it uncompressed", flags)
                 : 0;
}

bool decode_time(const char *text, int64_t *out)
{
    struct tm date = {0}, zone = {0};
    int64_t fraction = 0;
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &date);
    if (rest && *rest == '.')
        for (int64_t unit = SECOND / 10; isdigit((unsigned char)*++rest); unit /= 10)
            fraction += (*rest - '0') * unit;
    rest = rest ? strptime(rest, "%z", &zone) : NULL;
    if (!rest || *rest)
        return false;
    time_t seconds = timegm(&date) - zone.tm_gmtoff;
    *out = seconds < 0 ? 0 : time_from_timespec((struct timespec){seconds, fraction});
    return true;
}

/* The SDKs escape each key and value, and then form a query of them, which escapes them again. */
static void append_unescaped(struct buffer *out, char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    MHD_http_unescape(text);
    MHD_http_unescape(text);
    buffer_append(out, text, strlen(text) + 1);
}

int decode_metadata_filter(const char *text, struct buffer *out, struct error *error)
{
    AUTO_FREE char *copy = memory_string(text);
    for (char *rest = *text ? copy : NULL, *value; (value = strsep(&rest, "&"));) {
        char *key = strsep(&value, "=");
        if (!value)
            return error_set(error, EINVAL, "metadata: \"%s\" is not KEY=VALUE", TEXT_SHOW(key));
        append_unescaped(out, key);
        append_unescaped(out, value);
    }
    return !copy || out->failed ? error_set(error, E2BIG, "metadata: the filter is too long") : 0;
}

int decode_page(const char *limit, const char *next_token, const char *order, struct page *out,
                struct error *error)
{
    *out = (struct page){.limit = MAX_PAGE_ITEMS, .ascending = order && !strcmp(order, "asc")};
    if (order && !out->ascending && strcmp(order, "desc") != 0)
        return error_set(error, EINVAL, "order is neither asc nor desc");
    int count = limit ? egress_number_parse(limit, strlen(limit), MAX_PAGE_ITEMS) : MAX_PAGE_ITEMS;
    if (count < 1)
        return error_set(error, EINVAL, "limit is not a number from 1 to %d", MAX_PAGE_ITEMS);
    out->limit = (size_t)count;
    if (!next_token || !*next_token)
        return 0;
    size_t digits = strspn(next_token, DIGITS);
    if (!digits || next_token[digits] != '.' || strlen(next_token) >= sizeof(out->name))
        return error_set(error, EINVAL, "nextToken is not one that this server gave");
    out->has_cursor = true;
    out->time = strtoll(next_token, NULL, 10);
    snprintf(out->name, sizeof(out->name), "%s", next_token + digits + 1);
    return 0;
}
