/*
 * Copies the part of the host's /etc that holds no secret of the user's: each file that is still as its
 * package shipped it, a list of generated tables, the packages' directories, and the symlinks in them that
 * lead to any of these or into /usr. Only what every user of the host may read is copied.
 */
#pragma once

#include "base/error.h"
#include "runtime/job/etc/stamps.h"

/* Makes "etc" in `directory`, and stamps all that its contents depend on. Returns 0 or -errno. */
int etc_copy(int directory, struct stamps *stamps, struct error *error);

/* Differs between two versions of csbx that would copy different files. */
uint64_t etc_copy_rules_hash(void);
