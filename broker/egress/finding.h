/*
 * The result of parsing the next bytes that a guest wants to send, shared by the TLS and HTTP parsers.
 * Zeroed, it means that more bytes are needed.
 */
#pragma once

#include "base/buffer.h"
#include "policy/egress.h"

/* The longest message that has to be buffered whole before it can be judged. */
#define FINDING_MAX_BYTES (64 * KIB)

struct finding {
    size_t size;                  /* bytes consumed; they may be sent if `name` is allowed */
    char name[EGRESS_NAME_BYTES]; /* the host that they name, in canonical form, or empty */
    uint16_t port;                /* the port that they ask a proxy for, or 0 */
    bool harmless;                /* with `size` 0: all may be sent, but must be parsed again with the next */
    bool has_ech;                 /* they are a hello with the ECH extension, which may hide another name */
    size_t omitted_at, omitted_size; /* a part of them that is to be left out */
    const char *fault;               /* why the connection cannot go on, or NULL */
};

#define FINDING_FAULT(text) ((struct finding){.fault = (text)})

/* Consumes up to `*left` of the `available` bytes, and subtracts them from it. */
static inline struct finding finding_skip(uint64_t *left, size_t available)
{
    size_t size = (size_t)MIN(*left, available);
    *left -= size;
    return (struct finding){.size = size};
}
