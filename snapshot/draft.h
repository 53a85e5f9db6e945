/*
 * A snapshot in the making: an unnamed directory of the store (snapshot/stored.h), on which its maker holds a
 * flock. If the maker dies, the next sweep removes it. Functions return 0 or -errno.
 */
#pragma once

#include "snapshot/stored.h"

struct snapshot_draft {
    int store; /* borrowed */
    int area, directory;
    char name[24];
    struct buffer manifest; /* has its version from the start */
    uint64_t room;          /* what may be written before the disk is looked at again */
    bool full;              /* a write has been refused for lack of it */
};

#define SNAPSHOT_DRAFT_INIT \
    ((struct snapshot_draft){.store = -1, .area = -1, .directory = -1, .manifest.limit = MANIFEST_MAX_BYTES})

/* Either way the caller closes the draft, which removes it unless it was committed. */
int snapshot_draft_begin(struct snapshot_draft *draft, int store, struct error *error);
void snapshot_draft_close(struct snapshot_draft *draft);
#define AUTO_SNAPSHOT_DRAFT CLEANUP(snapshot_draft_close)

/* Returns -EEXIST if the name is taken, for a refusal before the work. */
int snapshot_draft_check_free(int store, const char *name, struct error *error);

/* Call before each write. Returns -ENOSPC if it would reach into the disk's reserve (base/disk_space.h). */
int snapshot_draft_reserve(struct snapshot_draft *draft, uint64_t bytes);
/* Records a failure of the host to write the draft. Returns -code. */
int snapshot_draft_fail(int code, struct error *error);

/*
 * Call once the writer (protocol/snapshot/writer.h) has synced its files. Ends the manifest with the time,
 * unless it has one, syncs it, and gives the draft its name. With `replace`, a snapshot that has the name is
 * deleted by the same step.
 */
int snapshot_draft_commit(struct snapshot_draft *draft, const char *name, bool replace, struct error *error);
