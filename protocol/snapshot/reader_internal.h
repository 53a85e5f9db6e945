/* The reader's state, shared by reader.c and contents.c. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "protocol/snapshot/reader.h"

struct snapshot_reader {
    int directory;
    const char *index;
    struct snapshot_header header;
    struct snapshot_layout layout;
    /* A bit for each page of the index, and for each node's contents, that has passed its check. */
    uint8_t *checked_pages, *checked_contents;
};

static inline bool bitmap_has(const uint8_t *bitmap, size_t bit)
{
    return bitmap[bit / CHAR_BIT] >> bit % CHAR_BIT & 1;
}

static inline void bitmap_add(uint8_t *bitmap, size_t bit)
{
    bitmap[bit / CHAR_BIT] |= (uint8_t)(1U << bit % CHAR_BIT);
}

/* Opens a regular file of the snapshot for reading. Returns the descriptor or -errno. */
int snapshot_open_file(int directory, const char *name, struct statx *status);
