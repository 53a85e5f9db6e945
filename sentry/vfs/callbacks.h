/*
 * All that the VFS asks of the layers above it, whose headers it may not include. sentry/boot installs the
 * table once, before any file is opened. Linux makes the same calls directly, from fs/ into kernel/, drivers/
 * and security/.
 */
#pragma once

#include "protocol/audit_record.h"
#include "sentry/vfs/file.h"

struct vfs_callbacks {
    /*
     * The parts of open(2) that are the same whichever file system holds the inode. They return 0 or -errno.
     */
    int (*open_fifo)(struct caller *caller, struct file *file);
    int (*open_device)(struct caller *caller, struct file *file);
    /* Returns -EAGAIN while a lease (F_SETLEASE) on a regular file conflicts with the open. */
    int (*break_leases)(struct inode *inode, bool for_writing);

    /* Sends SIGPIPE or SIGXFSZ to the calling thread. `caller->is_task` must be true. */
    void (*raise)(struct caller *caller, int signal);

    /* Sends a record to the audit. Unless `logs_audit` is set, the VFS sends only refusals. */
    void (*audit)(const struct caller *caller, struct audit_record record);
    bool logs_audit;

    /* A regular file's bytes may change from now on. May be NULL. */
    void (*file_rewritten)(const struct inode *inode);
    /* Every result that a stub has cached may be out of date: see cacheability.h. May be NULL. */
    void (*invalidate_caches)(void);
    /* Some stream may take less than its `credit` has said. Changes no file. May be NULL. */
    void (*revoke_credits)(void);
};

/* Never NULL: the table is empty until one is installed. */
extern const struct vfs_callbacks *const vfs_callbacks;

void vfs_callbacks_install(const struct vfs_callbacks *callbacks);
