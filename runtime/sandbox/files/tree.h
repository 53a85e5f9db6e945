/*
 * Trees as streams of records (protocol/file_messages.h). A `tree_order` checks that a stream from a source
 * that is not trusted describes one tree, and works out each record's path. What passes can name nothing
 * outside the tree: no name is "..", and nothing lies below an entry that is no directory.
 */
#pragma once

#include "runtime/sandbox/files.h"

/* Zeroed but for the first two members, it expects the top. */
struct tree_order {
    bool has_contents; /* regular files come with theirs */
    bool sorted;       /* a directory's names ascend, so none comes twice */

    char path[PATH_MAX + NAME_MAX + 1]; /* of the last record, from the top, whose own is empty */
    size_t directory_length;            /* of the innermost open directory's path */
    unsigned depth;                     /* how many directories are open */
    uint64_t offset;                    /* where the open file's data has got to */
    bool in_file, complete;
};

/* Whether the record may come next. */
bool tree_order_accept(struct tree_order *order, const struct files_message *record);
/* Whether `path` is one or more names with single slashes between them, and none of them "." or "..". */
bool tree_path_is_plain(const char *path);

struct files_entry tree_describe(const struct files_message *entry, const char *path);

/* Takes the records of a tree in turn. `path` is the record's, from the top. Returns 0 or -errno. */
struct tree_sink {
    int (*take)(struct tree_sink *sink, const struct files_message *record, const char *path,
                struct error *error);
};

/* Sends `request`, a FILES_GET, and passes the tree on. A failure of the sink ends the session. */
int tree_get(struct files_session *session, struct files_message request, struct tree_sink *sink,
             struct error *error);
