/*
 * A file of changes, read and verified as a whole before anything acts on it. Its entries and records stay in
 * memory, and an entry's contents are read again when they are wanted. Nothing here knows of the host's
 * files.
 */
#pragma once

#include <sys/stat.h>

#include "protocol/changes_layer.h"
#include "rootfs-tools/layer_reader.h"

struct entry {
    struct entry *next;
    enum layer_kind kind;
    const char *path, *target;   /* as in a layer_entry */
    struct changes_origin state; /* what it makes; a hard link has no type here, and no contents */
    struct timespec modified;
    dev_t device;
    uint64_t start, end; /* in the archive, with its headers */
};

/* A directory or file of the host's that the job had copy-on-write. */
struct source {
    struct source *next;
    const char *host_path, *path;
};

struct layer {
    int version;       /* 0 for a layer that csbx did not write */
    int fd;            /* the plain archive: the file itself, or a temporary copy */
    struct stat named; /* the file that the user named */
    struct stat plain;
    uint64_t checksum; /* tells layers of any version apart */
    struct entry *entries;
    struct source *sources;
    struct reader manifest, context; /* well-formed records with clean paths; empty before version 2 */
};

static inline bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Borrows `fd`, which may be a pipe. Returns 0 or -errno. Either way the caller closes `layer`. */
int layer_load(struct layer *layer, int fd, struct error *error);
void layer_close(struct layer *layer);
/* Fails if the file has been written to since it was verified. */
int layer_check_unchanged(const struct layer *layer, struct error *error);

/* A range of the archive, open for a layer_reader's functions. */
struct layer_cursor {
    struct layer_reader reader;
    struct layer_entry entry;
    int fd;
    uint64_t position, end;
    char chunk[64 * KIB];
};

/* Leaves `cursor` at the entry's contents. Returns 0 or -errno. Either way the caller closes `cursor`. */
int layer_cursor_open(struct layer_cursor *cursor, const struct layer *layer, const struct entry *entry,
                      struct error *error);
void layer_cursor_close(struct layer_cursor *cursor);
/* Writes a regular file's contents into the empty file `fd`. Returns 0 or -errno. */
int layer_extract(const struct layer *layer, const struct entry *entry, int fd, struct error *error);
