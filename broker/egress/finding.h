/* What a parser makes of the front of the bytes that a guest wants to send. Zeroed, it waits for more. */
#pragma once

#include "base/buffer.h"
#include "policy/egress.h"

/* A message that has to be seen whole may be this long. */
#define FINDING_MAX_BYTES (64 * KIB)

struct finding {
    size_t size;                  /* how many are done with, and may leave if `name` is allowed */
    char name[EGRESS_NAME_BYTES]; /* the host that they name, in its plain form, or nothing */
    uint16_t port;                /* that they ask a proxy for, or 0 */
    bool harmless;                /* with no `size`: all may leave, but must be shown again with the next */
    const char *fault;            /* why the connection cannot go on, or NULL */
};

#define FINDING_FAULT(text) ((struct finding){.fault = (text)})

/* Passes as many of `available` bytes as `*left` still counts. */
static inline struct finding finding_skip(uint64_t *left, size_t available)
{
    size_t size = (size_t)MIN(*left, available);
    *left -= size;
    return (struct finding){.size = size};
}
