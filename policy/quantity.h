/* Numbers with units, as people write them. */
#pragma once

#include "base/error.h"

enum quantity_kind {
    QUANTITY_COUNT,
    QUANTITY_SIZE,        /* bytes; K, M, G and T are powers of 1024 however they are spelled */
    QUANTITY_DURATION,    /* nanoseconds; a bare number is in seconds, and parts add up as in 1m30s */
    QUANTITY_THOUSANDTHS, /* of a decimal number */
};

/* No quantity is larger, so that sums of a few cannot overflow. */
#define QUANTITY_MAX (UINT64_C(1) << 60)

/* Returns 0, or -errno with an error that quotes `text`. */
int quantity_parse(enum quantity_kind kind, const char *text, uint64_t *out, struct error *error);

struct quantity_text {
    char text[32];
};

/* The shortest exact form with one unit, which quantity_parse() reads back. */
struct quantity_text quantity_format(enum quantity_kind kind, uint64_t value);
