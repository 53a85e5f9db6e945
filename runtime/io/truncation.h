/*
 * --truncate-output for one stream. The first half of the limit passes at once. Of the rest, the last bytes
 * are kept until the stream ends, so a stream within the limit arrives whole. Neither cut splits a UTF-8
 * character.
 */
#pragma once

#include <sys/uio.h>

#include "base/macros.h"

/* Set `limit` and zero the rest. */
struct truncation {
    uint64_t limit;
    uint64_t head_size;
    bool head_ends_line;
    uint8_t *tail; /* circular, with room for limit - head_size bytes; NULL until the head is complete */
    uint64_t after_head; /* how many bytes have come since */
};

/* Returns how many of the first bytes belong to the head, which the caller writes; or -errno. */
ssize_t truncation_add(struct truncation *truncation, const uint8_t *bytes, size_t size);
/* Gives the tail as two spans. Returns how many bytes between the head and the tail are left out. */
uint64_t truncation_tail(const struct truncation *truncation, struct iovec spans[2]);
void truncation_free(struct truncation *truncation);
