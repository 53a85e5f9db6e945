/*
 * Compares the changes that are not held with what the host has now, and changes nothing. Each node gets its
 * action, which is what --force would do, and its conflict, if it has one.
 *
 * There is no conflict where the host has what the job saw, or already has what the job left. So a plan for a
 * tree that is half applied is the other half.
 */
#pragma once

#include "rootfs-tools/changes/changeset.h"

void plan_make(struct changeset *set);
/* Examines again each file that the plan would touch, and adds a conflict for those that have changed. */
void plan_recheck(struct changeset *set);

/* The owner that a node's file is to have. An id of -1 leaves the one that it is made with. */
struct owner {
    uid_t uid;
    gid_t gid;
};
struct owner plan_owner(const struct changeset *set, const struct node *node);
