/*
 * Counts the pages of the sandbox's private host tmpfs instances, where no cgroup does. The host's figure for
 * a whole tmpfs includes what no process shows: pages that nobody has mapped at present, and files that only
 * a mapping keeps.
 */
#pragma once

#include "base/buffer.h"

/*
 * Starts counting; `kept` gets the descriptors that must stay open, also later ones. Returns a tmpfs for the
 * guests' shared anonymous memory, which is counted, or -errno.
 */
int tmpfs_usage_prepare(struct buffer *kept);

/* Counts a new tmpfs, if anything is counted. `tmpfs` stays the caller's. Returns 0 or -errno. */
int tmpfs_usage_add(int tmpfs);

uint64_t tmpfs_usage_bytes(void);
