/* Writing tar headers, in the pax format. A name's bytes are kept as they are, whatever their encoding. */
#pragma once

#include <sys/stat.h>
#include <tar.h>

#include "base/buffer.h"

#define TAR_BLOCK_BYTES 512UL
#define TAR_SHORT_NAME_BYTES 100
/* The types of a pax header for the next entry, and of one for the whole archive. */
#define TAR_EXTENDED_TYPE 'x'
#define TAR_GLOBAL_TYPE 'g'

struct tar_extent {
    uint64_t offset, size;
};

struct tar_entry {
    char type; /* REGTYPE, DIRTYPE and so on */
    const char *path;
    const char *link; /* NULL unless it is a symlink or a hard link */
    mode_t mode;
    uid_t uid;
    gid_t gid;
    uint64_t size;
    struct timespec modified;
    dev_t device;
    bool sparse; /* and then only these parts of the file are stored, in this order */
    const struct tar_extent *extents;
    size_t extent_count;
};

/* One block. Numbers are octal text. */
struct tar_header {
    char path[TAR_SHORT_NAME_BYTES], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8];
    char type;
    char link[TAR_SHORT_NAME_BYTES], magic[8], user[32], group[32], major[8], minor[8], unused[167];
};

/* These add a record to the body of a pax header. */
void tar_pax_add(struct buffer *pax, const char *key, const void *value, size_t size);
void tar_pax_add_xattr(struct buffer *pax, const char *name, const void *value, size_t size);

/*
 * Appends whole blocks: `pax`, to which it adds what a plain header has no room for, and the header. The
 * file's bytes have to follow, padded to a block. An archive ends in two zero blocks.
 */
void tar_append_header(struct buffer *out, struct tar_entry entry, struct buffer *pax);
/* Appends a global header with a comment, which programs that unpack the archive pass over. */
void tar_append_comment(struct buffer *out, const char *comment);
/* The comment of such a header at the start of `blocks`, or an empty reader. */
struct reader tar_find_comment(struct reader blocks);
