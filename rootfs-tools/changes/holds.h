/* Decides which changes are held, that is, left out of an apply, and sets `hold` on their nodes. */
#pragma once

#include "rootfs-tools/changes/changeset.h"

/* Applying makes names that start with this, and takes none from a layer. */
#define APPLY_PREFIX ".csbx-apply"

/*
 * With `with_host`, the host's files in the directories that the job removed get nodes first, so that the
 * filters reach them too. Returns 0 or -errno.
 */
int holds_decide(struct changeset *set, bool with_host, struct error *error);
/* Whether the user has left it out, as opposed to csbx holding it back. */
bool hold_is_chosen(enum hold hold);
/* Why csbx holds it back, for a person. */
const char *hold_reason(const struct node *node);
