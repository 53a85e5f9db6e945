/*
 * The one writer of snapshots (format.h). It fills an empty directory: objects as their bytes come, and the
 * index, which it keeps in memory, at the end. Contents, nodes, entries and trees may come in any order, and
 * refer to each other by number. The sentry never uses it.
 *
 * Calls return 0 or -errno: -EFBIG past a bound of the format, -EINVAL for what the format cannot hold.
 * After a failure the caller removes the directory.
 */
#pragma once

#include "protocol/snapshot/reader.h"

struct snapshot_writer;

/* `directory` is open for reading, and stays the caller's. NULL without memory. */
struct snapshot_writer *snapshot_writer_create(int directory);
/* Accepts NULL. */
void snapshot_writer_free(struct snapshot_writer *writer);

static inline void snapshot_writer_free_variable(struct snapshot_writer **writer)
{
    snapshot_writer_free(*writer);
}
#define AUTO_SNAPSHOT_WRITER CLEANUP(snapshot_writer_free_variable)

/* objects.c */

/* A regular file's bytes, as they go into its node. */
struct snapshot_file {
    struct snapshot_contents contents;
    uint64_t size, blocks;
};

/* Writes one file at a time: its bytes in rising order, with gaps for holes. */
int snapshot_writer_begin_file(struct snapshot_writer *writer, uint64_t size);
/* A snapshot_sink, whose context is the writer. */
int snapshot_writer_add_bytes(void *writer, uint64_t offset, const void *bytes, size_t size);
int snapshot_writer_end_file(struct snapshot_writer *writer, struct snapshot_file *out);
/*
 * Between begin and end: makes the file a reflink of `fd`, which has its size, if the host can. Its bytes
 * must still be added, for the hash.
 */
void snapshot_writer_try_clone(struct snapshot_writer *writer, int fd);

/*
 * Hard-links an object of another snapshot. Returns its number here, or -errno, after which the writer can go
 * on.
 */
int snapshot_writer_link_object(struct snapshot_writer *writer, const struct snapshot_reader *from,
                                uint32_t object);

/* writer.c */

/* What a node has in the heap. */
struct snapshot_node_texts {
    struct reader target; /* of a symlink */
    struct reader lower;  /* with SNAPSHOT_LOWER_AT_PATH: relative to the tree's lower directory */
    struct reader xattrs; /* made with snapshot_append_xattr() */
};

/* Returns the node's number. They count from 1. A zero `inode_number` becomes that number. */
int snapshot_writer_add_node(struct snapshot_writer *writer, const struct snapshot_node *node,
                             const struct snapshot_node_texts *texts);
/* `child` is 0 for a whiteout. A name comes once in a directory, and a directory has one name. */
int snapshot_writer_add_entry(struct snapshot_writer *writer, uint32_t directory, const char *name,
                              uint32_t child, uint16_t flags);
/* Takes the origins that have been added since the last tree. `linked` is 0 in an image. */
int snapshot_writer_add_tree(struct snapshot_writer *writer, const char *place, uint32_t root,
                             uint32_t linked);
int snapshot_writer_add_origin(struct snapshot_writer *writer, const struct snapshot_origin *origin);

/*
 * Removes the objects that no node uses, writes the index and checks it with the reader, and syncs every file
 * and the directory. `lineage` is NULL for an image. `out` gets the header, with a new id.
 */
int snapshot_writer_finish(struct snapshot_writer *writer, const struct snapshot_lineage *lineage,
                           struct snapshot_header *out);
