/*
 * File leases. The holder of one is signalled when somebody opens the file in a way that conflicts with it,
 * and the opener waits until the holder gives way or its time is up. Files of the host cannot be leased,
 * since the sentry does not see who else opens them. Linux: the leases in fs/locks.c.
 */
#pragma once

#include "sentry/kernel/task.h"

#define LEASE_BREAK_SECONDS 45

/* F_SETLEASE, which returns 0 or -errno, and F_GETLEASE. */
int lease_set(struct task *task, struct file *file, int fd, int type);
int lease_get(const struct file *file);

/* Returns 0 if the inode may be opened now; otherwise tells the holders, and returns -EAGAIN. */
int lease_break(struct inode *inode, bool for_writing);
/* Parks a call that has met a lease, of a guest or of a program outside. Returns what task_wait() does. */
long lease_wait(struct task *task);
