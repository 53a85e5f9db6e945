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

struct digest_check digest_start_sha256(void)
{
    struct digest_check check = {.hash = &nettle_sha256};
    sha256_init(&check.state.sha256);
    return check;
}

void digest_add(struct digest_check *check, const void *bytes, size_t size)
{
    if (check->hash && size)
        check->hash->update(&check->state, size, bytes);
}

void digest_finish(struct digest_check *check, char text[DIGEST_TEXT_BYTES])
{
    uint8_t sum[SHA512_DIGEST_SIZE];
    memset(text, 0, DIGEST_TEXT_BYTES);
    check->hash->digest(&check->state, check->hash->digest_size, sum);
    base16_encode_update(stpcpy(stpcpy(text, check->hash->name), ":"), check->hash->digest_size, sum);
}

bool digest_matches(struct digest_check *check)
{
    char text[DIGEST_TEXT_BYTES];
    if (!check->hash)
        return true;
    digest_finish(check, text);
    return !strcmp(text, check->expected);
}
