#include "broker/egress/ech_keys.h"

#include <nettle/hmac.h>
#include <string.h>

#define BYTES(literal) READER_INIT(literal, sizeof(literal) - 1)
#define KEM_LABEL \
    "HPKE-v1" \
    "KEM\0\x20"
#define HPKE_LABEL \
    "HPKE-v1" \
    "HPKE\0\x20\0\1\0\1"

const uint8_t x25519_base_point[X25519_BYTES] = {9};

struct secret {
    uint8_t bytes[SHA256_DIGEST_SIZE];
};

static const struct secret zeros;

/* HKDF-Extract of `label` followed by `input`. */
static struct secret extract(const struct secret *salt, struct reader label, struct reader input)
{
    struct hmac_sha256_ctx hmac;
    struct secret out;
    hmac_sha256_set_key(&hmac, sizeof(salt->bytes), salt->bytes);
    hmac_sha256_update(&hmac, label.size, label.data);
    hmac_sha256_update(&hmac, input.size, input.data);
    hmac_sha256_digest(&hmac, sizeof(out.bytes), out.bytes);
    return out;
}

/* One block of HKDF-Expand. Both protocols put the `length` wanted, a label and a context into its info. */
static struct secret expand(struct secret key, uint8_t length, struct reader label, struct reader context)
{
    struct hmac_sha256_ctx hmac;
    hmac_sha256_set_key(&hmac, sizeof(key.bytes), key.bytes);
    hmac_sha256_update(&hmac, 2, (uint8_t[]){0, length});
    hmac_sha256_update(&hmac, label.size, label.data);
    hmac_sha256_update(&hmac, context.size, context.data);
    hmac_sha256_update(&hmac, 1, (uint8_t[]){1});
    hmac_sha256_digest(&hmac, sizeof(key.bytes), key.bytes);
    return key;
}

static void prepare(struct secret key, struct secret nonce, struct gcm_aes128_ctx *out)
{
    gcm_aes128_set_key(out, key.bytes);
    gcm_aes128_set_iv(out, GCM_IV_SIZE, nonce.bytes);
}

void ech_keys_for_inner_hello(const uint8_t public_key[X25519_BYTES], struct reader config,
                              struct gcm_aes128_ctx *out)
{
    uint8_t keys[2 * X25519_BYTES];
    memcpy(mempcpy(keys, x25519_base_point, X25519_BYTES), public_key, X25519_BYTES);
    struct secret shared = extract(&zeros, BYTES(KEM_LABEL "eae_prk"), READER_INIT(public_key, X25519_BYTES));
    shared =
        expand(shared, sizeof(shared), BYTES(KEM_LABEL "shared_secret"), READER_INIT(keys, sizeof(keys)));

    struct {
        uint8_t mode;
        struct secret psk_id_hash, info_hash;
    } schedule = {0, extract(&zeros, BYTES(HPKE_LABEL "psk_id_hash"), BYTES("")),
                  extract(&zeros,
                          BYTES(HPKE_LABEL "info_hash"
                                           "tls ech\0"),
                          config)};
    struct reader context = READER_INIT(&schedule, sizeof(schedule));
    struct secret secret = extract(&shared, BYTES(HPKE_LABEL "secret"), BYTES(""));
    prepare(expand(secret, AES128_KEY_SIZE, BYTES(HPKE_LABEL "key"), context),
            expand(secret, GCM_IV_SIZE, BYTES(HPKE_LABEL "base_nonce"), context), out);
}

/* Derive-Secret. TLS puts a length before a label and before a context, and `label` has both. */
static struct secret derive(struct secret secret, struct reader label, struct reader first,
                            struct reader second)
{
    struct sha256_ctx hash;
    struct secret transcript;
    sha256_init(&hash);
    sha256_update(&hash, first.size, first.data);
    sha256_update(&hash, second.size, second.data);
    sha256_digest(&hash, sizeof(transcript.bytes), transcript.bytes);
    return expand(secret, sizeof(secret), label, READER_INIT(&transcript, sizeof(transcript)));
}

void ech_keys_for_reply(struct reader shared_secret, struct reader client_hello, struct reader server_hello,
                        struct gcm_aes128_ctx *out)
{
    struct secret secret = extract(&zeros, BYTES(""), READER_INIT(&zeros, sizeof(zeros)));
    secret = derive(secret, BYTES("\x0dtls13 derived\x20"), BYTES(""), BYTES(""));
    secret = extract(&secret, BYTES(""), shared_secret);
    secret = derive(secret, BYTES("\x12tls13 s hs traffic\x20"), client_hello, server_hello);
    prepare(expand(secret, AES128_KEY_SIZE, BYTES("\x09tls13 key\0"), BYTES("")),
            expand(secret, GCM_IV_SIZE, BYTES("\x08tls13 iv\0"), BYTES("")), out);
}
