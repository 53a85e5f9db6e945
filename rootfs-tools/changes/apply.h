/*
 * Carries out a plan, so that an apply that stops at any moment leaves either the old tree or one that a
 * second apply completes. A draft is a new file under a temporary name.
 *   1. write the journal, make every draft, and sync
 *   2. check the host's files again, and commit the journal
 *   3. rename and remove, which takes no more space
 *   4. give the directories their attributes, sync, and remove the journal
 */
#pragma once

#include "rootfs-tools/changes/journal.h"

/*
 * Returns 0, or -errno with a message that says what state the tree is in. -ESTALE comes with new conflicts.
 */
int apply_plan(struct changeset *set, struct journal *journal, struct error *error);
