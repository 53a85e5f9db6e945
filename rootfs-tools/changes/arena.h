/*
 * Memory that lasts as long as one `csbx changes`. Running out of it ends the program with a message, which
 * an apply survives as it does a kill. So these never return NULL.
 */
#pragma once

#include "base/buffer.h"

#define ARENA_MAX_BYTES (4 * GIB)

/* Zeroed. */
void *arena_alloc(size_t size);
/* The first `length` bytes of `text`, as a string. */
char *arena_slice(const char *text, size_t length);
char *arena_printf(const char *format, ...) PRINTF_LIKE(1, 2);
/* Ends the program in the same way if `buffer` has failed. */
void arena_require(const struct buffer *buffer);
void arena_free_all(void);
