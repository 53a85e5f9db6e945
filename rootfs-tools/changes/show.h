/* The three ways to show changes, each on standard output. What the user has left out is not shown. */
#pragma once

#include "rootfs-tools/changes/changeset.h"

void show_list(struct changeset *set);
void show_json(const struct changeset *set, bool applied);
/* Returns 0 or -errno. */
int show_diff(struct changeset *set, struct error *error);

/* Whether a node has a line of its own in a full list. */
bool show_includes(const struct node *node);
/* "file", "directory", "symlink", "fifo", "device" or "socket". */
const char *show_type(mode_t mode);
