/* The head and the tail of a stream of any length, in bounded memory, as text for a model. */
#pragma once

#include "base/buffer.h"
#include "runtime/io/truncation.h"

#define EXCERPT_OUTPUT_BYTES (32 * KIB)
#define EXCERPT_FILE_BYTES (64 * KIB)
#define EXCERPT_MAX_BYTES MIB

struct excerpt {
    struct buffer head;
    struct truncation truncation;
};

/* `limit` is for the head and the tail together. */
struct excerpt excerpt_make(uint64_t limit);
void excerpt_free(struct excerpt *excerpt);
#define AUTO_EXCERPT CLEANUP(excerpt_free)

void excerpt_add(struct excerpt *excerpt, const void *bytes, size_t size);

/*
 * Appends the text, with U+FFFD for each NUL, and starts afresh. If bytes were left out, a line in their
 * place says how many, and gives the `advice`.
 */
void excerpt_take(struct excerpt *excerpt, const char *advice, struct buffer *out);
