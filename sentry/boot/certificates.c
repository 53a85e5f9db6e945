#include "sentry/boot/certificates.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define BASE64 "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

#define JKS_MAGIC 0xfeedfeed
#define JKS_VERSION 2
#define JKS_TRUSTED_CERTIFICATE 2
#define JKS_DIGEST_BYTES 20

/* Consumes the text up to the end of its next certificate, and gives that one's base64, with its line ends.
 */
static bool take_certificate(const char **text, struct reader *base64)
{
    while ((*text = strstr(*text, BEGIN))) {
        *text += strlen(BEGIN);
        *base64 = READER_INIT(*text, strspn(*text, BASE64 "=\r\n\t "));
        *text += base64->size;
        if (!strncmp(*text, END, strlen(END)))
            return true;
    }
    return false;
}

void certificates_copy(const char *text, struct buffer *out)
{
    for (struct reader base64; take_certificate(&text, &base64);)
        buffer_printf(out, BEGIN "%.*s" END "\n", (int)base64.size, base64.data);
}

static void decode(struct reader base64, struct buffer *out)
{
    static const char digits[] = BASE64;
    for (uint32_t bits = 0, count = 0; base64.size;) {
        const char *digit = strchr(digits, reader_u8(&base64));
        if (!digit)
            continue;
        bits = bits << 6 | (uint32_t)(digit - digits);
        count += 6;
        if (count >= 8)
            buffer_append(out, &(uint8_t){(uint8_t)(bits >> (count -= 8))}, 1);
    }
}

static void add_number(struct buffer *out, uint32_t number)
{
    buffer_append(out, &(uint32_t){htobe32(number)}, sizeof(number));
}

static void add_string(struct buffer *out, const char *text)
{
    buffer_append(out, &(uint16_t){htobe16((uint16_t)strlen(text))}, sizeof(uint16_t));
    buffer_append(out, text, strlen(text));
}

/* Java checks the digest at the end only if it is given the store's password, and a trust store needs none.
 */
void certificates_write_java(const char *text, struct buffer *out)
{
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(out->limit);
    uint32_t count = 0;
    for (struct reader base64; take_certificate(&text, &base64); count++) {
        AUTO_BUFFER struct buffer der = BUFFER_INIT(base64.size);
        char alias[16];
        decode(base64, &der);
        snprintf(alias, sizeof(alias), "%u", count);
        add_number(&entries, JKS_TRUSTED_CERTIFICATE);
        add_string(&entries, alias);
        buffer_extend(&entries, sizeof(uint64_t)); /* its date */
        add_string(&entries, "X.509");
        add_number(&entries, (uint32_t)der.size);
        buffer_append(&entries, der.data, der.size);
        entries.failed |= der.failed;
    }
    add_number(out, JKS_MAGIC);
    add_number(out, JKS_VERSION);
    add_number(out, count);
    buffer_append(out, entries.data, entries.size);
    buffer_extend(out, JKS_DIGEST_BYTES);
    out->failed |= entries.failed;
}

void certificates_write_chromium(const char *text, struct buffer *out)
{
    struct reader base64 = {0};
    take_certificate(&text, &base64);
    buffer_printf(out, "{\"CACertificates\": [\"");
    for (uint8_t character; (character = reader_u8(&base64));)
        if (character > ' ')
            buffer_append(out, &character, 1);
    buffer_printf(out, "\"]}\n");
}
