/*
 * Reading an OCI layer: a tar archive in which some names stand for removals. The
 * archive is hostile. Paths come out relative and without "." or empty components, and one with ".." is
 * refused.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <time.h>

#include "base/buffer.h"
#include "base/error.h"
#include "protocol/changes_layer.h"

/* Room for the longest path of a changes layer, with each of its names escaped. */
#define LAYER_PATH_BYTES (2 * CHANGES_MAX_PATH_BYTES)

enum layer_kind {
    LAYER_FILE,
    LAYER_DIRECTORY,
    LAYER_SYMLINK,
    LAYER_HARD_LINK,
    LAYER_FIFO,
    LAYER_DEVICE,
    LAYER_REMOVAL, /* of what earlier layers have at `path` */
    LAYER_OPAQUE,  /* the same for all that is in the directory at `path` */
};

struct layer_entry {
    enum layer_kind kind;
    char path[LAYER_PATH_BYTES];   /* empty for the top */
    char target[LAYER_PATH_BYTES]; /* a symlink's as it stands, or a hard link's as a path */
    mode_t mode;                   /* without the type */
    uint64_t size;
    struct timespec modified;
};

/* Gives the next bytes, which last until the next call. Returns how many, 0 at the end, or -errno. */
typedef ssize_t layer_source(void *context, const void **bytes);

struct layer_reader {
    struct archive *archive;
    layer_source *source;
    void *context;
    struct archive_entry *header; /* of the present entry, for what a layer_entry leaves out */
    bool exhausted;               /* the source has said that it has no more */
    bool end_optional; /* set where a digest shows that it is whole: some tools write no end marker */
    bool no_whiteouts; /* it is a plain archive, in which every name stands for itself */
    bool version_2;    /* see protocol/changes_layer.h: names are escaped, and paths may pass PATH_MAX */
};

/* Returns 0 or -errno. Either way the caller closes `reader`, which must stay where it is. */
int layer_reader_open(struct layer_reader *reader, layer_source *source, void *context, struct error *error);
void layer_reader_close(struct layer_reader *reader);

/* Returns 1 with an entry, 0 at the archive's proper end, or -errno. */
int layer_reader_next(struct layer_reader *reader, struct layer_entry *entry, struct error *error);
/*
 * Returns 1 with the next run of the present entry's bytes, 0 after the last, or -errno. Holes are left out.
 */
int layer_reader_next_run(struct layer_reader *reader, const struct layer_entry *entry, struct reader *bytes,
                          uint64_t *offset, struct error *error);
/* Writes the present entry's contents into an empty file. Returns 0 or -errno. */
int layer_reader_copy(struct layer_reader *reader, const struct layer_entry *entry, int fd,
                      struct error *error);

struct layer_xattr {
    const char *name; /* NULL before the first */
    const void *value;
    size_t size;
};
/* Steps to the next extended attribute of the present entry. False after the last. */
bool layer_reader_next_xattr(struct layer_reader *reader, struct layer_xattr *xattr);

/* Cleans a path in that way, into `size` bytes. Returns 0, or -EINVAL for "..", or -ENAMETOOLONG. */
int layer_path_clean(const char *path, char *out, size_t size);
/* Whether a name in it is longer than a file system allows. */
bool layer_path_has_long_name(const char *path);
/* What is left of `path` inside `directory`, both clean; or NULL if it is not in there. */
const char *layer_path_within(const char *path, const char *directory);
