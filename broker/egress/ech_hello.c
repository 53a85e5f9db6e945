#include "broker/egress/ech_hello.h"

#include <arpa/inet.h>
#include <sys/random.h>

#include "broker/egress/ech_keys.h"
#include "broker/egress/tls_format.h"

#define MAX_HELLO_BYTES (4 * KIB)
#define DECOY_BYTES 160
#define GROUP_P256 0x17
#define GROUP_X25519 0x1d
#define KEM_X25519 0x20
#define HKDF_SHA256_WITH_AES_128_GCM 0x00010001

#define TLS_1_3 0x0304
#define TLS_1_2 0x0303

/* The suite that TLS 1.3 requires of every server; then those of 1.2, so that an older one answers too. */
static const uint16_t suites[] = {0x1301, 0xc02b, 0xc02f, 0xc02c, 0xc030, 0xcca9, 0xcca8,
                                  0xc013, 0xc014, 0x009c, 0x009d, 0x002f, 0x0035};
static const uint16_t signatures[] = {0x0403, 0x0804, 0x0401, 0x0503, 0x0805,
                                      0x0501, 0x0603, 0x0806, 0x0601, 0x0807};
static const uint16_t groups[] = {GROUP_X25519, GROUP_P256};

/* What servers of TLS 1.2 may insist on, each with its type and length. */
static const uint8_t old_extensions[] = {
    0x00, 0x0b, 0, 2, 1, 0, /* uncompressed points */
    0x00, 0x17, 0, 0,       /* the extended master secret */
    0xff, 0x01, 0, 1, 0,    /* secure renegotiation */
};

static const uint8_t p256_base_point[] = {
    0x04, 0x6b, 0x17, 0xd1, 0xf2, 0xe1, 0x2c, 0x42, 0x47, 0xf8, 0xbc, 0xe6, 0xe5, 0x63, 0xa4, 0x40, 0xf2,
    0x77, 0x03, 0x7d, 0x81, 0x2d, 0xeb, 0x33, 0xa0, 0xf4, 0xa1, 0x39, 0x45, 0xd8, 0x98, 0xc2, 0x96, 0x4f,
    0xe3, 0x42, 0xe2, 0xfe, 0x1a, 0x7f, 0x9b, 0x8e, 0xe7, 0xeb, 0x4a, 0x7c, 0x0f, 0x9e, 0x16, 0x2b, 0xce,
    0x33, 0x57, 0x6b, 0x31, 0x5e, 0xce, 0xcb, 0xb6, 0x40, 0x68, 0x37, 0xbf, 0x51, 0xf5,
};

static void put_byte(struct buffer *out, uint8_t byte)
{
    buffer_append(out, &byte, 1);
}

static void put_number(struct buffer *out, size_t number)
{
    buffer_append(out, &(uint16_t){htons((uint16_t)number)}, sizeof(uint16_t));
}

static void put_vector(struct buffer *out, const void *bytes, size_t size)
{
    put_number(out, size);
    buffer_append(out, bytes, size);
}

static void put_numbers(struct buffer *out, const uint16_t *numbers, size_t count)
{
    put_number(out, count * sizeof(*numbers));
    for (size_t i = 0; i < count; i++)
        put_number(out, numbers[i]);
}

static void put_random(struct buffer *out, size_t size)
{
    void *bytes = buffer_extend(out, size);
    out->failed |= bytes && getrandom(bytes, size, 0) < 0;
}

/* Starts a vector. Returns what end_vector() needs to fill in its length. */
static size_t begin_vector(struct buffer *out)
{
    put_number(out, 0);
    return out->size;
}

static void end_vector(struct buffer *out, size_t start)
{
    if (!out->failed)
        memcpy(out->data + start - sizeof(uint16_t), &(uint16_t){htons((uint16_t)(out->size - start))},
               sizeof(uint16_t));
}

static void put_list_extension(struct buffer *out, enum tls_extension type, const uint16_t *numbers,
                               size_t count)
{
    put_number(out, type);
    put_number(out, (1 + count) * sizeof(*numbers));
    put_numbers(out, numbers, count);
}

static void put_plain_extensions(struct buffer *out, const char *name, bool is_inner)
{
    put_number(out, TLS_SERVER_NAME);
    size_t extension = begin_vector(out), list = begin_vector(out);
    put_byte(out, 0);
    put_vector(out, name, strlen(name));
    end_vector(out, list);
    end_vector(out, extension);

    if (!is_inner)
        buffer_append(out, old_extensions, sizeof(old_extensions));
    put_list_extension(out, TLS_SUPPORTED_GROUPS, groups, ARRAY_SIZE(groups));
    put_list_extension(out, TLS_SIGNATURE_ALGORITHMS, signatures, ARRAY_SIZE(signatures));

    /* An inner hello must offer nothing before TLS 1.3. */
    put_number(out, TLS_SUPPORTED_VERSIONS);
    extension = begin_vector(out);
    put_byte(out, is_inner ? 2 : 4);
    put_number(out, TLS_1_3);
    if (!is_inner)
        put_number(out, TLS_1_2);
    end_vector(out, extension);

    put_number(out, TLS_KEY_SHARE);
    extension = begin_vector(out);
    list = begin_vector(out);
    put_number(out, GROUP_X25519);
    put_vector(out, x25519_base_point, sizeof(x25519_base_point));
    put_number(out, GROUP_P256);
    put_vector(out, p256_base_point, sizeof(p256_base_point));
    end_vector(out, list);
    end_vector(out, extension);
}

/* `ech` is the contents of the ECH extension, which comes last. */
static void put_hello(struct buffer *out, const char *name, bool is_inner, struct reader ech)
{
    put_number(out, TLS_CLIENT_HELLO << 8);
    size_t message = begin_vector(out);
    put_number(out, TLS_1_2);
    put_random(out, TLS_RANDOM_BYTES);
    put_byte(out, 0); /* no session */
    put_numbers(out, suites, is_inner ? 1 : ARRAY_SIZE(suites));
    put_number(out, 1 << 8); /* no compression */
    size_t extensions = begin_vector(out);
    put_plain_extensions(out, name, is_inner);
    put_number(out, TLS_ENCRYPTED_HELLO);
    put_vector(out, ech.data, ech.size);
    end_vector(out, extensions);
    end_vector(out, message);
}

static struct reader body_of(const struct buffer *message)
{
    struct reader body = READER_INIT(message->data, message->size);
    reader_be32(&body);
    return body;
}

/* Replaces the zeros at the end of the outer hello, all of which is authenticated as it stands with them. */
static void seal(struct ech_hello *hello, const struct ech_config *config)
{
    struct gcm_aes128_ctx cipher;
    struct reader inner = body_of(&hello->inner), outer = body_of(&hello->outer);
    uint8_t *tag = (uint8_t *)hello->outer.data + hello->outer.size - GCM_DIGEST_SIZE;
    ech_keys_for_inner_hello(config->public_key, READER_INIT(config->bytes, config->size), &cipher);
    gcm_aes128_update(&cipher, outer.size, outer.data);
    gcm_aes128_encrypt(&cipher, inner.size, tag - inner.size, inner.data);
    gcm_aes128_digest(&cipher, GCM_DIGEST_SIZE, tag);
}

void ech_hello_write(struct ech_hello *hello, const char *outer_name, const char *inner_name,
                     const struct ech_config *config, struct buffer *out)
{
    *hello = (struct ech_hello){BUFFER_INIT(MAX_HELLO_BYTES), BUFFER_INIT(MAX_HELLO_BYTES)};
    if (config)
        put_hello(&hello->inner, inner_name, true, READER_INIT("\1", 1));
    AUTO_BUFFER struct buffer ech = BUFFER_INIT(MAX_HELLO_BYTES);
    put_byte(&ech, 0); /* an outer one */
    buffer_append(&ech, &(uint32_t){htonl(HKDF_SHA256_WITH_AES_128_GCM)}, sizeof(uint32_t));
    put_byte(&ech, config ? config->id : 0);
    put_vector(&ech, x25519_base_point, sizeof(x25519_base_point));
    size_t payload = begin_vector(&ech);
    if (config)
        buffer_extend(&ech, body_of(&hello->inner).size + GCM_DIGEST_SIZE);
    else
        put_random(&ech, DECOY_BYTES);
    end_vector(&ech, payload);
    put_hello(&hello->outer, outer_name, false, READER_INIT(ech.data, ech.size));

    out->failed |= ech.failed || hello->inner.failed || hello->outer.failed;
    if (config && !out->failed)
        seal(hello, config);
    buffer_append(out, (uint8_t[]){TLS_HANDSHAKE, TLS_MAJOR_VERSION, 1}, 3);
    put_vector(out, hello->outer.data, hello->outer.size);
}

void ech_hello_free(struct ech_hello *hello)
{
    buffer_free(&hello->outer);
    buffer_free(&hello->inner);
}

/* Returns the contents of an extension, or a reader that has failed. */
static struct reader find_extension(struct reader extensions, enum tls_extension wanted)
{
    while (extensions.size && !extensions.failed) {
        uint16_t type = reader_be16(&extensions);
        struct reader contents = tls_take_vector(&extensions);
        if (type == wanted)
            return contents;
    }
    return (struct reader){.failed = true};
}

/* Returns whether a probe can use the config. */
static bool read_config(struct reader *list, struct ech_config *out)
{
    struct reader whole = *list;
    uint16_t version = reader_be16(list);
    struct reader contents = tls_take_vector(list);
    *out = (struct ech_config){.size = whole.size - list->size, .id = reader_u8(&contents)};
    uint16_t kem = reader_be16(&contents);
    struct reader key = tls_take_vector(&contents), ciphers = tls_take_vector(&contents);
    reader_u8(&contents); /* the longest name */
    struct reader name = reader_split(&contents, reader_u8(&contents));
    bool has_cipher = false;
    while (ciphers.size >= sizeof(uint32_t))
        has_cipher |= reader_be32(&ciphers) == HKDF_SHA256_WITH_AES_128_GCM;
    return version == TLS_ENCRYPTED_HELLO && kem == KEM_X25519 && has_cipher &&
           key.size == sizeof(out->public_key) && out->size <= sizeof(out->bytes) &&
           egress_name_parse((const char *)name.data, name.size, out->public_name) &&
           reader_copy(&key, out->public_key, key.size) && reader_copy(&whole, out->bytes, out->size);
}

/* One config can stand for the others only if all have the same public name. */
static void choose_config(struct reader list, struct ech_config *out)
{
    struct ech_config other;
    bool usable = read_config(&list, out);
    while (usable && list.size)
        usable = read_config(&list, &other) && !strcmp(other.public_name, out->public_name);
    out->size = usable ? out->size : 0;
}

/* Consumes a handshake message of that type. Returns its body, or a reader that has failed. */
static struct reader take_message(struct reader *from, enum tls_message type)
{
    uint32_t header = reader_be32(from);
    return header >> 24 == type ? reader_split(from, header & 0xffffff) : (struct reader){.failed = true};
}

enum ech_reply ech_extensions_read(struct reader message, struct ech_config *config)
{
    struct reader body = take_message(&message, TLS_ENCRYPTED_EXTENSIONS),
                  extensions = tls_take_vector(&body);
    if (body.failed)
        return ECH_UNREADABLE;
    struct reader ech = find_extension(extensions, TLS_ENCRYPTED_HELLO);
    if (ech.failed)
        return ECH_ABSENT;
    choose_config(tls_take_vector(&ech), config);
    return ECH_IGNORED;
}

/* Appends the plain text of `record`, the first that is encrypted, if it answers this `hello`. */
static bool decrypt(const struct buffer *hello, struct reader server_hello, struct reader secret,
                    struct reader record, struct buffer *out)
{
    struct gcm_aes128_ctx cipher;
    uint8_t tag[GCM_DIGEST_SIZE];
    const uint8_t *header = reader_take(&record, TLS_RECORD_HEADER_BYTES);
    struct reader text = reader_split(&record, record.size - MIN(record.size, sizeof(tag)));
    uint8_t *plain = hello->size && text.size ? buffer_extend(out, text.size) : NULL;
    if (!plain)
        return false;
    ech_keys_for_reply(secret, READER_INIT(hello->data, hello->size), server_hello, &cipher);
    gcm_aes128_update(&cipher, TLS_RECORD_HEADER_BYTES, header);
    gcm_aes128_decrypt(&cipher, text.size, plain, text.data);
    gcm_aes128_digest(&cipher, sizeof(tag), tag);
    return !memcmp(tag, record.data, sizeof(tag));
}

/* Consumes a record, and returns it with its header. */
static struct reader take_record(struct reader *from)
{
    struct reader header = *from;
    reader_take(&header, 3);
    return reader_split(from, TLS_RECORD_HEADER_BYTES + (size_t)reader_be16(&header));
}

/* `bytes` follow the ServerHello, and `share` is the contents of its key_share. */
static enum ech_reply read_encrypted(const struct ech_hello *hello, struct reader server_hello,
                                     struct reader share, struct reader bytes, struct ech_config *config)
{
    uint16_t group = reader_be16(&share);
    struct reader key = tls_take_vector(&share), record = take_record(&bytes);
    if (group == GROUP_P256)
        reader_u8(&key); /* the form of the point, which its x follows */
    struct reader secret = reader_split(&key, X25519_BYTES);
    if (secret.failed)
        return ECH_UNREADABLE;
    if (!record.failed && *record.data == TLS_CHANGE_CIPHER_SPEC)
        record = take_record(&bytes);
    if (record.failed)
        return ECH_INCOMPLETE;
    AUTO_BUFFER struct buffer plain = BUFFER_INIT(2 * ECH_MAX_REPLY_BYTES);
    if (decrypt(&hello->outer, server_hello, secret, record, &plain))
        return ech_extensions_read(READER_INIT(plain.data, plain.size), config);
    return decrypt(&hello->inner, server_hello, secret, record, &plain) ? ECH_ACCEPTED : ECH_UNREADABLE;
}

enum ech_reply ech_reply_read(const struct ech_hello *hello, struct reader bytes, struct ech_config *config)
{
    if (bytes.size && *bytes.data != TLS_HANDSHAKE)
        return *bytes.data == TLS_ALERT ? ECH_ALERT : ECH_UNREADABLE;
    struct reader record = take_record(&bytes);
    if (record.failed)
        return ECH_INCOMPLETE;
    reader_take(&record, TLS_RECORD_HEADER_BYTES);
    struct reader server_hello = record, body = take_message(&record, TLS_SERVER_HELLO);
    reader_take(&body, sizeof(uint16_t) + TLS_RANDOM_BYTES);
    reader_take(&body, reader_u8(&body));     /* the session */
    reader_take(&body, sizeof(uint16_t) + 1); /* the suite and the compression */
    struct reader extensions = body.size ? tls_take_vector(&body) : body;
    if (body.failed)
        return ECH_UNREADABLE;
    /* ECH needs TLS 1.3, which this extension announces. */
    if (find_extension(extensions, TLS_SUPPORTED_VERSIONS).failed)
        return ECH_ABSENT;
    return read_encrypted(hello, server_hello, find_extension(extensions, TLS_KEY_SHARE), bytes, config);
}
