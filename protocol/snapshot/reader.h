/*
 * The one reader of snapshots (format.h), which are hostile. It maps the index and makes no pass over it:
 * each call checks the pages and the records that it touches, and hands out copies. A walk from a tree's root
 * meets each directory and each entry once, whatever the index holds.
 *
 * Calls return 0 or -errno, and -EBADMSG for damage. A reader is for one thread at a time.
 */
#pragma once

#include <linux/limits.h>

#include "protocol/snapshot/format.h"

struct snapshot_reader;

/*
 * `directory` may be an O_PATH descriptor, and stays the caller's. Until it is closed, the reader holds a
 * read lock (F_OFD_SETLK) on the whole index, which marks the snapshot as in use. Returns -EPROTO for
 * another version of the format.
 */
int snapshot_reader_open(int directory, struct snapshot_reader **out);
/* Accepts NULL. */
void snapshot_reader_close(struct snapshot_reader *reader);

static inline void snapshot_reader_close_variable(struct snapshot_reader **reader)
{
    snapshot_reader_close(*reader);
}
#define AUTO_SNAPSHOT_READER CLEANUP(snapshot_reader_close_variable)

const struct snapshot_header *snapshot_reader_header(const struct snapshot_reader *reader);
/* The reader's own descriptor of the directory. */
int snapshot_reader_directory(const struct snapshot_reader *reader);

/* `index` counts from 0. */
int snapshot_read_tree(struct snapshot_reader *reader, uint32_t index, struct snapshot_tree *out);
/* For a tree's `root` and `linked`. A walk goes on with snapshot_read_child(). */
int snapshot_read_node(struct snapshot_reader *reader, uint32_t number, struct snapshot_node *out);
/* Replaces the contents of `out`. */
int snapshot_read_span(struct snapshot_reader *reader, struct snapshot_span span, struct buffer *out);

/* What identifies a directory's entries. */
struct snapshot_directory {
    uint32_t number, first_entry, entry_count;
};

static inline struct snapshot_directory snapshot_directory_of(const struct snapshot_node *node)
{
    return (struct snapshot_directory){node->number, node->first_entry, node->entry_count};
}

struct snapshot_name {
    uint32_t entry;
    uint32_t child; /* 0 in a whiteout */
    uint16_t flags;
    char text[NAME_MAX + 1];
};

/* `index` counts from 0, up to the directory's `entry_count`. */
int snapshot_read_name(struct snapshot_reader *reader, struct snapshot_directory directory, uint32_t index,
                       struct snapshot_name *out);
/* Returns -ENOENT if there is no entry, not even a whiteout. */
int snapshot_find_name(struct snapshot_reader *reader, struct snapshot_directory directory, const char *text,
                       struct snapshot_name *out);
int snapshot_read_child(struct snapshot_reader *reader, const struct snapshot_name *name,
                        struct snapshot_node *out);

/* `index` counts from 0, up to the tree's `origin_count`. */
int snapshot_read_origin(struct snapshot_reader *reader, const struct snapshot_tree *tree, uint32_t index,
                         struct snapshot_origin *out);
/* Returns -ENOENT if there is none. */
int snapshot_find_origin(struct snapshot_reader *reader, const struct snapshot_tree *tree, uint64_t key,
                         struct snapshot_origin *out);

/* Reads every record of the index, but no object. */
int snapshot_check_index(struct snapshot_reader *reader);

/* contents.c */

/*
 * Opens the object of a SNAPSHOT_PACKED or SNAPSHOT_WHOLE file for reading, and returns the descriptor. The
 * first time, it checks the file's hash, unless that is over 1 MiB and its object has kept its size and time.
 */
int snapshot_open_contents(struct snapshot_reader *reader, const struct snapshot_node *node);

/* Returns 0, or -errno to stop. */
typedef int snapshot_sink(void *context, uint64_t offset, const void *bytes, size_t size);

/*
 * Gives `sink` a regular file's bytes in order, without its holes. Damage shows only in the result, when the
 * hash is compared. A SNAPSHOT_BELOW file has no bytes here.
 */
int snapshot_read_contents(struct snapshot_reader *reader, const struct snapshot_node *node,
                           snapshot_sink *sink, void *context);
/* The same for the first `size` bytes of a host file, with no hash. It moves the file's position. */
int snapshot_read_extents(int fd, uint64_t size, snapshot_sink *sink, void *context);
