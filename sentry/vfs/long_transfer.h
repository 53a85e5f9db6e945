/*
 * A long read or write of a regular file is split over many runs of its handler, so that other guests are
 * served in between, yet it has to look atomic. Meanwhile it therefore holds what Linux locks: the open
 * file's position (f_pos_lock) and, for a write, the inode (i_rwsem).
 */
#pragma once

#include "sentry/vfs/file.h"

struct long_transfer;

/* Either of `position_of` and `written` may be NULL; the caller keeps them alive. NULL without memory. */
struct long_transfer *long_transfer_begin(const struct caller *owner, const struct file *position_of,
                                          const struct inode *written);
/* Accepts NULL. */
void long_transfer_end(struct long_transfer *transfer);

/*
 * Whether a transfer by another caller holds the position or the inode. The operation must then return
 * FILE_BUSY.
 */
bool long_transfer_holds_position(const struct caller *caller, const struct file *file);
bool long_transfer_holds_inode(const struct caller *caller, const struct inode *inode);
