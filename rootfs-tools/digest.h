/* Digests as images write them: "sha256:" or "sha512:", and lower-case hexadecimal. */
#pragma once

#include <nettle/sha2.h>

#include "base/macros.h"

#define DIGEST_TEXT_BYTES (sizeof("sha512:") + 2 * (size_t)SHA512_DIGEST_SIZE)

/* Zeroed, it is a check that everything passes. */
struct digest_check {
    const char *expected;
    const struct nettle_hash *hash;
    union {
        struct sha256_ctx sha256;
        struct sha512_ctx sha512;
    } state;
};

bool digest_is_valid(const char *text);

/* Borrows `expected`, which is valid, or empty for no check. */
void digest_start(struct digest_check *check, const char *expected);
/* Starts one that is only to be computed, and so ends with digest_finish(). */
struct digest_check digest_start_sha256(void);
void digest_add(struct digest_check *check, const void *bytes, size_t size);
/* Each of these ends the check. */
void digest_finish(struct digest_check *check, char text[DIGEST_TEXT_BYTES]);
bool digest_matches(struct digest_check *check);
