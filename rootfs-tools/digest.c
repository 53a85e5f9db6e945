#include "rootfs-tools/digest.h"

#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <string.h>

static const struct nettle_hash *hash_of(const char *text)
{
    static const struct nettle_hash *const hashes[] = {&nettle_sha256, &nettle_sha512};
    for (size_t i = 0; i < ARRAY_SIZE(hashes); i++) {
        size_t length = strlen(hashes[i]->name), digits = 2 * (size_t)hashes[i]->digest_size;
        if (!strncmp(text, hashes[i]->name, length) && text[length] == ':' &&
            strspn(text + length + 1, "0123456789abcdef") == digits && !text[length + 1 + digits])
            return hashes[i];
    }
    return NULL;
}

bool digest_is_valid(const char *text)
{
    return hash_of(text);
}

void digest_start(struct digest_check *check, const char *expected)
{
    *check = (struct digest_check){.expected = expected, .hash = hash_of(expected)};
    if (check->hash)
        check->hash->init(&check->state);
}

void digest_add(struct digest_check *check, const void *bytes, size_t size)
{
    if (check->hash && size)
        check->hash->update(&check->state, size, bytes);
}

bool digest_matches(struct digest_check *check)
{
    if (!check->hash)
        return true;
    uint8_t sum[SHA512_DIGEST_SIZE];
    char digits[DIGEST_TEXT_BYTES] = "";
    check->hash->digest(&check->state, check->hash->digest_size, sum);
    base16_encode_update(digits, check->hash->digest_size, sum);
    return !strcmp(digits, strchr(check->expected, ':') + 1);
}
