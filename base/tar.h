/* Writing tar headers, in GNU tar's format, which keeps a name's bytes as they are whatever their length. */
#pragma once

#include <sys/stat.h>
#include <tar.h>

#include "base/buffer.h"

#define TAR_BLOCK_BYTES 512UL
/* The type of a pax header that speaks of the whole archive. */
#define TAR_GLOBAL_TYPE 'g'

struct tar_entry {
    char type; /* REGTYPE, DIRTYPE and so on */
    const char *path;
    const char *link; /* NULL unless it is a symlink or a hard link */
    mode_t mode;
    uid_t uid;
    gid_t gid;
    uint64_t size;
    int64_t modified;
    dev_t device;
};

/* One block. Numbers are octal text. */
struct tar_header {
    char path[100], mode[8], uid[8], gid[8], size[12], modified[12], checksum[8];
    char type;
    char link[100], magic[8], user[32], group[32], major[8], minor[8], unused[167];
};

/* Appends whole blocks. `size` bytes have to follow, padded to a block. An archive ends in two zero blocks.
 */
void tar_append_header(struct buffer *out, const struct tar_entry *entry);
/* Appends a global header with a comment, which programs that unpack the archive pass over. */
void tar_append_comment(struct buffer *out, const char *comment);
/* The comment of such a header at the start of `blocks`, or an empty reader. */
struct reader tar_find_comment(struct reader blocks);
