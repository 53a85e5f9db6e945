/* The two key schedules of the ECH probe (ech_hello.h), for SHA-256 and AES-128-GCM. */
#pragma once

#include <nettle/gcm.h>

#include "base/buffer.h"

#define X25519_BYTES 32

/* The public key of the private key 1. */
extern const uint8_t x25519_base_point[X25519_BYTES];

/* Each prepares `out` for the first message under its key. */

/* HPKE's base mode with X25519 (RFC 9180), for a sender whose private key is 1. `config` is an ECHConfig. */
void ech_keys_for_inner_hello(const uint8_t public_key[X25519_BYTES], struct reader config,
                              struct gcm_aes128_ctx *out);
/* The server's handshake traffic key of TLS 1.3 (RFC 8446, 7.1). */
void ech_keys_for_reply(struct reader shared_secret, struct reader client_hello, struct reader server_hello,
                        struct gcm_aes128_ctx *out);
