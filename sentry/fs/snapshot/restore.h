/*
 * Showing a snapshot's files in an overlay, name by name as guests ask for them. A name is looked for among
 * the overlay's entries, then among the snapshot's, and then in the lower directory.
 *
 * A restored node is what the node was when it was captured, with the same lower file. Like a mirror it lives
 * only while it is in use, until it is copied up. Its bytes stay in the snapshot until they change.
 *
 * Guests get EIO for a damaged snapshot, and ESTALE for a file whose bytes the host no longer has.
 */
#pragma once

#include "sentry/fs/tmpfs/overlay.h"

/* The snapshot says nothing of that name or file, so the lower tree counts. */
#define RESTORE_NOT_SAVED 1

/* As the `lookup` operation, but may return RESTORE_NOT_SAVED. */
int restore_lookup(struct caller *caller, struct dentry *dir, const char *name, struct inode **out);
/* The same for `lower`, a child of the lower directory, which may have been changed by another of its names.
 */
int restore_lookup_link(struct caller *caller, struct dentry *dir, struct dentry *lower, struct inode **out);

/* Returns 0, -ENOENT if the directory has no such entry in the snapshot, or another -errno. */
int restore_find_name(const struct overlay_node *dir, const char *name, struct snapshot_name *out);
/* Whether it has one, be that a whiteout. */
bool restore_has_name(const struct overlay_node *dir, const char *name);
/* Whether that entry keeps the lower file of the name from showing at all. */
bool restore_hides_lower(const struct overlay_node *dir, const char *name);

/*
 * Adds the snapshot's names that the overlay has no entry for. Returns how many or -errno; with `listing`
 * NULL, it stops at the first.
 */
long restore_list(const struct overlay_node *dir, struct listing *listing);
/* Appends those names and the whiteouts too, each with its NUL. Returns 0 or -errno. */
int restore_append_names(const struct overlay_node *dir, struct buffer *names);

/* Gives one of the snapshot's names an entry in its directory, which is copied up. Returns 0 or -errno. */
int restore_enter(struct dentry *dentry);

/*
 * Makes a new or emptied node of the right type stand for `record`, which is `name` in `dir`, or with those
 * NULL the root. Returns 0, or -errno with the node as it was.
 */
int restore_into(struct overlay_node *node, const struct snapshot_node *record, struct dentry *dir,
                 const char *name);
/* Undoes the node's tie to its record, if it has one. */
void restore_forget(struct overlay_node *node);
/* The node that stands for that record at present, or NULL. */
struct overlay_node *restore_find_node(const struct overlay *overlay, uint32_t number);
int restore_read_record(const struct overlay_node *node, struct snapshot_node *out);
/* Turns the reader's result into a guest's, and logs the first damage. */
int restore_result(int err);

/* saved_bytes.c */

/* Opens the bytes of a node with `saved_bytes` for reading. The caller owns `*out`. Returns 0 or -errno. */
int restore_open_bytes(const struct overlay_node *node, struct file **out);
