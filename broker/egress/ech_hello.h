/*
 * The messages of the ECH probe (ech_probe.h), without any input or output: a TLS 1.3 ClientHello (RFC 8446)
 * with an ECH extension (RFC 9849), and the server's reply as far as its EncryptedExtensions. No library that
 * Debian ships makes an ECH hello.
 *
 * A probe has nothing to keep secret, and authenticates nobody. So each of its private keys is 1: the public
 * key is then the curve's base point, the shared secret is the server's public key, and no curve arithmetic
 * is needed.
 */
#pragma once

#include "policy/egress.h"

#define ECH_MAX_REPLY_BYTES (32 * KIB)

/* What a server has said about its key for ECH. */
struct ech_config {
    uint8_t bytes[512]; /* the whole ECHConfig */
    size_t size;        /* 0 if the server has none that a probe can use */
    uint8_t id, public_key[32];
    char public_name[EGRESS_NAME_BYTES];
};

/* The handshake messages. `inner` is empty in a decoy. */
struct ech_hello {
    struct buffer outer, inner;
};

enum ech_reply {
    ECH_INCOMPLETE,
    ECH_ABSENT,   /* it has answered the outer hello, and has no keys for ECH */
    ECH_IGNORED,  /* it has answered the outer hello, and offers such keys */
    ECH_ACCEPTED, /* it has answered the inner hello */
    ECH_ALERT,
    ECH_UNREADABLE,
};

/*
 * Makes a hello for `outer_name`, and appends its record to `out`. It hides one for `inner_name` under
 * `config`, or is a decoy if that is NULL. Free `hello` afterwards.
 */
void ech_hello_write(struct ech_hello *hello, const char *outer_name, const char *inner_name,
                     const struct ech_config *config, struct buffer *out);
void ech_hello_free(struct ech_hello *hello);

/* `bytes` are all that the server has sent, and are hostile. With ECH_IGNORED it fills in `config`. */
enum ech_reply ech_reply_read(const struct ech_hello *hello, struct reader bytes, struct ech_config *config);
/* The part of that which reads an EncryptedExtensions message, once it is decrypted. */
enum ech_reply ech_extensions_read(struct reader message, struct ech_config *config);
