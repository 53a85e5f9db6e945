/*
 * What `csbx changes --sandbox --apply` has put on the host, for one tracked mount. Each later layer repeats
 * it, so that the same change is neither applied again nor taken for one of the host's. These are facts about
 * the host, so they outlast a rollback, and no snapshot has them.
 */
#pragma once

#include "sentry/fs/changes/origins.h"

/* Zeroed, it is empty. */
struct applied_files {
    struct map by_path;
    struct applied_file *latest;
};

/*
 * Keeps a CHANGES_APPLIED record, in place of an earlier one for its path. The path from the mount's root
 * starts at `offset` in the record's. Returns 0 or -ENOMEM.
 */
int applied_files_add(struct applied_files *files, const struct origins *origins,
                      struct changes_record record, size_t offset);
/* Appends the records that still hold, and a CHANGES_GONE for each such file that is no longer below `top`.
 */
void applied_files_describe(const struct applied_files *files, const struct origins *origins,
                            struct dentry *top, struct buffer *manifest);
