/*
 * The host's files, reached by a node. A directory is opened from its parent's descriptor, one name at a time
 * and never through a symlink, so a path can have any length and cannot lead out of the tree.
 */
#pragma once

#include "rootfs-tools/changes/tree.h"

/* Opens the directory `path` for `node`, until host_close_all(). Returns 0 or -errno. */
int host_pin(struct node *node, const char *path);
void host_close_all(struct tree *tree);
/* Drops the cached descriptors, and all that has been found out about files. */
void host_forget(struct tree *tree);

/*
 * A borrowed O_PATH descriptor, which lasts until the next call of a function here; or -errno. Of a directory
 * that has a draft, it is the draft's.
 */
int host_directory(struct node *node);
/* A regular file or a directory, for reading. The caller closes it. Returns the descriptor or -errno. */
int host_open(struct node *node);
/* Reads a symlink's target into PATH_MAX bytes. Returns 0 or -errno. */
int host_read_link(struct node *node, char *target);
/* Gives each name in the directory a node. Returns 0 or -errno. */
int host_list(struct tree *tree, struct node *directory);
bool host_is_empty(struct node *directory);

struct host_file host_look(struct node *node);
/* Both examine the file once, and cache the result. The second also hashes it. */
const struct host_file *host_probe(struct node *node);
const struct host_file *host_hash(struct node *node);
/* Whether the host has this there. It hashes only if the type, the mode and the size agree. */
bool host_matches(struct node *node, const struct changes_origin *state);
/*
 * Examines the file again, and returns whether the file is as it was probed. With `thorough`, times that
 * leave a doubt make it hash the file again. Without, it goes by what the apply's own links and renames do
 * not change.
 */
bool host_is_unchanged(struct node *node, bool thorough);

/* Neither follows a symlink. The second removes a directory only if it is empty. They return 0 or -errno. */
int host_set_mode(struct node *node, mode_t mode);
int host_remove(struct node *node);
