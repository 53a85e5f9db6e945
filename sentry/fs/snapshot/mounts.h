/*
 * The mounts whose files snapshots hold, and the snapshot or image that they lie on. In a sandbox that has
 * snapshots, every tmpfs is an overlay with no lower tree, so that one mechanism serves all of them.
 *
 * The mounts go through a set-up, in which csbx makes mount points and its own files, at the start and again
 * after each rollback. What csbx makes there is "generated". It enters no snapshot unless a guest changes it,
 * so each sandbox gets the accounts and the network files of its own options. All generated files have one
 * time, which a snapshot passes on.
 */
#pragma once

#include "base/error.h"
#include "oci/mounts.h"
#include "sentry/fs/tmpfs/overlay.h"

struct snapshot_mount {
    struct list link;
    struct mount *mount;
    struct overlay *overlay;
    const char *place;
    bool covered;              /* by a later mount on the same place */
    struct inode_spec initial; /* of its root, if it has no lower tree */

    struct snapshot_tree tree; /* zeroed if the snapshot has none for this place */
    struct snapshot_directory linked;
    struct map restored; /* the nodes that stand for the snapshot's, by number */
};

struct snapshot_state {
    bool enabled;
    bool lasting;                 /* captures and rollbacks may follow */
    struct snapshot_reader *base; /* NULL if the sandbox lies on no snapshot */
    struct snapshot_lineage lineage;
    struct list mounts;
    const struct oci_mount *planned; /* all of the plan's mounts, overlays or not */
    size_t planned_count;
    bool has_path_rules; /* which are not in force during a set-up */
    bool setting_up;
};

extern struct snapshot_state snapshots;

struct snapshot_options {
    int base; /* a snapshot's directory, which is taken over, or -1 */
    bool lasting, has_path_rules;
    const struct oci_mount *planned;
    size_t planned_count;
};

/* Begins the first set-up, before any mount is made. Returns 0 or -errno. */
int snapshot_mounts_start(const struct snapshot_options *options, struct error *error);
/*
 * Includes a new mount, if it is of an overlay, and gives it the base's files. Call after changes_track().
 * Keeps the pointer `place`. Returns 0 or -errno.
 */
int snapshot_mounts_add(struct mount *mount, const char *place);
/* Ends a set-up, once the rules on paths are in force. Returns 0, or -errno if the base does not fit. */
int snapshot_mounts_end_setup(struct error *error);

/* Opens a snapshot that a rollback is to go to, and checks that it fits the mounts. Returns 0 or -errno. */
int snapshot_mounts_open(int directory, struct snapshot_reader **out, struct error *error);
/*
 * Drops all files, takes over `reader` as the new base, and begins a set-up. The mounts stay, and so do the
 * dentries of their roots and points. No guest may be left. Returns 0 or -errno.
 */
int snapshot_mounts_roll_back(struct snapshot_reader *reader);

/* During a set-up: whether a guest has changed this file, or removed this name, before the snapshot. */
bool snapshot_has_changed(const struct dentry *dentry);
bool snapshot_has_removed(const struct dentry *dir, const char *name);
/* During a set-up: whether the file has outlasted a rollback, because a mount is on it or below it. */
bool snapshot_keeps_for_mount(const struct dentry *dentry);
/* During a set-up: gives a directory that csbx would generate, but which exists, its due attributes. */
void snapshot_adopt_directory(struct dentry *dentry, const struct inode_spec *spec);
