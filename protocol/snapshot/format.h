/*
 * The format of a snapshot's files: an index of all names and attributes, and numbered data objects, in one
 * directory. It is what the upper directories of Linux's overlayfs would hold, flattened, so a snapshot needs
 * no other one. An image is a snapshot whose only tree has nothing below it.
 *
 * The index is little-endian, and holds in this order:
 *
 *   header
 *   trees      one for each mount that differs from the host's directory below it, or has none
 *   nodes      inodes, numbered from 1
 *   entries    names, numbered from 1; those of a directory are adjacent, and sorted as by strcmp()
 *   origins    those of a tree are adjacent, and sorted by key
 *   heap       the bytes of names, paths and extended attributes, padded with zeroes to a page
 *   checksums  a uint64_t for each page of all the above, so that a reader checks only what it touches
 *
 * An object is a pack of small files, or one file with its holes. Snapshots share objects by hard links.
 */
#pragma once

#include <time.h>

#include "base/buffer.h"

#define SNAPSHOT_INDEX_NAME "index"
#define SNAPSHOT_OBJECT_NAME "%u.data"
#define SNAPSHOT_MAGIC "csbx snapshot\n\0"
#define SNAPSHOT_VERSION 1

#define SNAPSHOT_PAGE_BYTES 4096
#define SNAPSHOT_MAX_TREES 4096
/* Of each of nodes, entries, origins and objects. */
#define SNAPSHOT_MAX_RECORDS (1U << 24)
#define SNAPSHOT_MAX_HEAP_BYTES GIB
#define SNAPSHOT_MAX_PACKED_BYTES (128 * KIB)
/* The mtime of every object, so that a later write to it shows without reading it. */
#define SNAPSHOT_OBJECT_TIME 1000000000

/* Random. All zeroes stands for no snapshot. */
struct snapshot_id {
    uint8_t bytes[16];
};

/* What a snapshot inherits from the one that its sandbox started from. */
struct snapshot_lineage {
    uint64_t origin_key[2]; /* keys the hashes in `struct snapshot_origin` */
    struct timespec booted; /* the times of the files that csbx generates; zero in an image */
};

struct snapshot_header {
    char magic[16];
    uint32_t version;
    uint32_t tree_count, node_count, entry_count, origin_count, object_count;
    uint64_t heap_bytes;
    uint64_t data_bytes;           /* what the regular files take */
    uint64_t highest_inode_number; /* of the nodes without SNAPSHOT_DERIVED_NUMBER */
    struct snapshot_id id;
    struct snapshot_lineage lineage;
};

/* Bytes in the heap. Strings have no NUL there. */
struct snapshot_span {
    uint32_t offset, size;
};

struct snapshot_tree {
    struct snapshot_span place; /* the mount's destination, such as "/" or "/usr" */
    uint32_t root;              /* a directory, or the regular file of a mount of one file */
    /*
     * A directory outside the tree, or 0. It has the SNAPSHOT_LINKED_BELOW nodes, named by their inode
     * numbers in decimal, since their other names have no entries.
     */
    uint32_t linked;
    uint32_t first_origin, origin_count;
};

enum snapshot_storage {
    SNAPSHOT_EMPTY,  /* no regular file, or all zeroes */
    SNAPSHOT_PACKED, /* `stored` bytes at `offset` in the object, and then a hole up to the size */
    SNAPSHOT_WHOLE,  /* the object is the file */
    SNAPSHOT_BELOW,  /* only the attributes were copied up: the bytes and the size are the lower file's */
};

struct snapshot_contents {
    uint32_t storage; /* an enum snapshot_storage */
    uint32_t object, offset, stored;
    uint64_t hash; /* base/content_hash.h */
};

enum snapshot_node_flags {
    /* The node continues a file of the host's directory: the one of its name in its parent's lower one, */
    SNAPSHOT_LOWER_IN_PLACE = 1,
    /* or the one at `lower`. A directory shows the lower one's names, unless it has an entry for them. */
    SNAPSHOT_LOWER_AT_PATH = 2,
    SNAPSHOT_LINKED_BELOW = 4,   /* the lower file has several names */
    SNAPSHOT_DERIVED_NUMBER = 8, /* the inode number is the lower file's, or a hash of the path */
    SNAPSHOT_CHANGED = 16,       /* by a guest, as against made by csbx, unpacked or merely copied up */
};

struct snapshot_node {
    uint64_t inode_number;
    uint64_t size;   /* of a symlink, the length of its target */
    uint64_t blocks; /* of 512 bytes */
    struct timespec accessed, modified, changed, born;
    uint32_t mode, uid, gid;
    uint32_t links; /* at least 1 */
    uint32_t special_device;
    uint32_t flags;
    struct snapshot_contents contents;

    /* The writer sets the rest. */
    struct snapshot_span target, lower, xattrs;
    uint32_t number;
    /* Of a directory. It has one name, `named_by`, which is how a reader knows that it walks a tree. */
    uint32_t first_entry, entry_count, named_by;
};

/* `named_by` of the two directories of the tree with this index. */
#define SNAPSHOT_NAMED_ROOT(tree) (UINT32_MAX - 2 * (tree))
#define SNAPSHOT_NAMED_LINKED(tree) (SNAPSHOT_NAMED_ROOT(tree) - 1)

enum snapshot_entry_flags {
    /* Who first made the name; with neither flag it is an image's. Only a guest's leaves no whiteout. */
    SNAPSHOT_ADDED = 1,     /* a guest */
    SNAPSHOT_GENERATED = 2, /* csbx */
};

struct snapshot_entry {
    uint32_t directory;
    uint32_t child; /* 0 in a whiteout, which says that the name has been removed */
    uint32_t name_offset;
    uint16_t name_size, flags;
};

/* What a lower file was when the job first changed it (sentry/fs/changes/origins.h). */
struct snapshot_origin {
    uint64_t key, stamp;
    uint64_t size, contents, xattrs;
    uint32_t mode, uid, gid, state;
};

_Static_assert(sizeof(struct snapshot_header) == 112 && sizeof(struct snapshot_tree) == 24 &&
                   sizeof(struct snapshot_node) == 176 && sizeof(struct snapshot_entry) == 16 &&
                   sizeof(struct snapshot_origin) == 56,
               "the layout of version 1");

/* Where the parts of an index start. */
struct snapshot_layout {
    size_t trees, nodes, entries, origins, heap, checksums, end;
};

/* The header's counts must be within the bounds above. */
struct snapshot_layout snapshot_layout_of(const struct snapshot_header *header);
uint64_t snapshot_page_checksum(const void *index, size_t page);

struct snapshot_object_name {
    char text[24];
};
struct snapshot_object_name snapshot_object_name(uint32_t object);

bool snapshot_id_is_set(const struct snapshot_id *id);
/* Whether these bytes can be a name in a directory. */
bool snapshot_name_is_valid(const char *name, size_t size);

/* A node's `xattrs` are records of a uint32_t value size, the name with a NUL, and the value. */
struct snapshot_xattr {
    const char *name;
    const void *value;
    size_t size;
};

void snapshot_append_xattr(struct buffer *out, struct snapshot_xattr xattr);
/* False at the end of `records`, and then `records->failed` says whether the last one was malformed. */
bool snapshot_next_xattr(struct reader *records, struct snapshot_xattr *out);
