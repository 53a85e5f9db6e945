/*
 * What the sentry adds to the tree besides mounts: mount points, generated files and device nodes. `builder`
 * is a caller with every capability. All return 0 or -errno.
 */
#pragma once

#include "protocol/plan.h"
#include "sentry/vfs/mount.h"

/*
 * Finds a directory or else a file, making whatever is missing on the way, also where a symlink leads to it.
 * The caller owns `*out`.
 */
int mount_nodes_make_path(struct caller *builder, const char *text, bool directory, struct path *out);

/* Whether a guest, before the snapshot, removed the file or put something else where its directory was. */
bool mount_nodes_was_removed(struct caller *builder, const char *text);

int mount_nodes_add_files(struct caller *builder, const struct oci_files *files, struct error *error);
/* Makes a file that everybody may read, in a tmpfs. */
int mount_nodes_add_bytes(struct caller *builder, const struct path *directory, const char *name,
                          const char *bytes, size_t size);
/* The config's devices, and then the default ones and their links. What exists already is left alone. */
int mount_nodes_add_devices(struct caller *builder, const struct sentry_plan *plan, struct error *error);

/* Covers a directory with an empty one, and anything else with /dev/null. */
int mount_nodes_mask(const struct path *path);
