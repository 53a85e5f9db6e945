/*
 * Makes the job's files on the host, where they disturb nothing: beside its place under the name `draft`, or
 * under its own name inside the draft of a new directory. All of these return 0 or -errno.
 */
#pragma once

#include "rootfs-tools/changes/changeset.h"

/* A directory's draft stays open to its owner alone, until draft_complete_directory(). */
int draft_make(struct changeset *set, struct node *node, struct error *error);
/* Gives a draft, or a directory of the host's, the attributes that the plan has for it, and its time. */
int draft_complete_directory(struct changeset *set, struct node *node, struct error *error);
