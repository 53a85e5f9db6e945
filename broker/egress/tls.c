#include "broker/egress/tls.h"

#include "broker/egress/tls_format.h"

#define MALFORMED "a malformed TLS hello"

/*
 * The `random` of a HelloRetryRequest, the ServerHello that asks for another ClientHello (RFC 8446, 4.1.3).
 */
static const uint8_t retry_random[TLS_RANDOM_BYTES] = {
    0xcf, 0x21, 0xad, 0x74, 0xe5, 0x9a, 0x61, 0x11, 0xbe, 0x1d, 0x8c, 0x02, 0x1e, 0x65, 0xb8, 0x91,
    0xc2, 0xa2, 0x11, 0x16, 0x7a, 0xbb, 0x8c, 0x5e, 0x07, 0x9e, 0x09, 0xe2, 0xc8, 0xa8, 0x33, 0x9c,
};

int tls_recognise(struct reader bytes)
{
    uint8_t type = reader_u8(&bytes), major = reader_u8(&bytes);
    if (type >= 0x80 && type <= 0x83) {
        /* SSL 2's form of a hello, which some servers still take: a length, a type and a version. */
        uint16_t type_and_major = reader_be16(&bytes);
        return bytes.failed ? -1 : type_and_major == (TLS_CLIENT_HELLO << 8 | TLS_MAJOR_VERSION);
    }
    if (type < TLS_CHANGE_CIPHER_SPEC || type > TLS_APPLICATION_DATA)
        return 0;
    if (major == TLS_MAJOR_VERSION)
        return 1;
    /* Some servers ignore the version of a record, and skip warnings. A hello and a warning start with 1. */
    reader_take(&bytes, TLS_RECORD_HEADER_BYTES - 2);
    uint8_t first = reader_u8(&bytes);
    return bytes.failed ? -1 : first == 1;
}

static bool read_server_name(struct reader extension, char name[EGRESS_NAME_BYTES])
{
    struct reader list = tls_take_vector(&extension);
    uint8_t type = reader_u8(&list);
    struct reader text = tls_take_vector(&list);
    return !text.failed && !type && !list.size && !extension.size &&
           egress_name_parse((const char *)text.data, text.size, name);
}

static struct finding read_hello(struct reader hello)
{
    reader_take(&hello, 2 + TLS_RANDOM_BYTES);
    reader_take(&hello, reader_u8(&hello)); /* the session */
    tls_take_vector(&hello);                /* cipher suites */
    reader_take(&hello, reader_u8(&hello)); /* compression methods */
    struct reader extensions = hello.size ? tls_take_vector(&hello) : hello;
    if (hello.failed || hello.size)
        return FINDING_FAULT(MALFORMED);

    struct finding finding = {0};
    while (extensions.size) {
        uint16_t type = reader_be16(&extensions);
        struct reader extension = tls_take_vector(&extensions);
        if (extension.failed)
            return FINDING_FAULT(MALFORMED);
        finding.has_ech |= type == TLS_ENCRYPTED_HELLO;
        if (type == TLS_ENCRYPTED_NAME)
            return FINDING_FAULT("a TLS hello that may hide its server's name (ESNI)");
        if (type == TLS_SERVER_NAME && (finding.name[0] || !read_server_name(extension, finding.name)))
            return FINDING_FAULT(MALFORMED);
    }
    return finding.name[0] ? finding : FINDING_FAULT("a TLS hello without a server name");
}

/* A hello may lie in any number of records, but shares none with another message. */
static struct finding gather_hello(struct reader bytes)
{
    AUTO_BUFFER struct buffer gathered = BUFFER_INIT(FINDING_MAX_BYTES);
    size_t available = bytes.size;
    for (;;) {
        if (bytes.size < TLS_RECORD_HEADER_BYTES)
            return (struct finding){0};
        uint8_t type = reader_u8(&bytes);
        reader_be16(&bytes);
        struct reader fragment = tls_take_vector(&bytes);
        if (type != TLS_HANDSHAKE)
            return FINDING_FAULT(MALFORMED);
        if (fragment.failed)
            return (struct finding){0};
        buffer_append(&gathered, fragment.data, fragment.size);
        if (!fragment.size || gathered.failed || gathered.data[0] != TLS_CLIENT_HELLO)
            return FINDING_FAULT(MALFORMED);

        struct reader message = READER_INIT(gathered.data, gathered.size);
        size_t length = reader_be32(&message) & 0xffffff;
        if (message.failed || message.size < length)
            continue;
        struct finding finding = message.size == length ? read_hello(message) : FINDING_FAULT(MALFORMED);
        finding.size = finding.fault ? 0 : available - bytes.size;
        return finding;
    }
}

struct finding tls_next(struct tls_client *client, struct reader bytes)
{
    if (client->stage == TLS_SETTLED)
        return (struct finding){.size = bytes.size};
    if (client->record_left)
        return finding_skip(&client->record_left, bytes.size);

    struct reader header = bytes;
    uint8_t type = reader_u8(&header);
    reader_be16(&header);
    uint16_t length = reader_be16(&header);
    if (header.failed)
        return (struct finding){0};
    if (client->stage != TLS_FIRST_HELLO && type != TLS_HANDSHAKE) {
        client->record_left = TLS_RECORD_HEADER_BYTES + length;
        return finding_skip(&client->record_left, bytes.size);
    }
    /* Only the server's reply tells whether this is another hello or an encrypted message. */
    if (client->stage == TLS_AWAITING_SERVER)
        return (struct finding){0};
    struct finding finding = gather_hello(bytes);
    if (finding.size)
        client->stage = client->stage == TLS_FIRST_HELLO ? TLS_AWAITING_SERVER : TLS_SETTLED;
    return finding;
}

void tls_observe_server(struct tls_client *client, struct reader bytes)
{
    if (client->stage != TLS_AWAITING_SERVER)
        return;
    size_t size = MIN(bytes.size, TLS_REPLY_BYTES - client->reply_size);
    reader_copy(&bytes, client->reply + client->reply_size, size);
    client->reply_size += size;
    if (client->reply_size < TLS_REPLY_BYTES)
        return;
    bool retry = !memcmp(client->reply + TLS_REPLY_BYTES - TLS_RANDOM_BYTES, retry_random, TLS_RANDOM_BYTES);
    client->stage = retry ? TLS_SECOND_HELLO : TLS_SETTLED;
}
