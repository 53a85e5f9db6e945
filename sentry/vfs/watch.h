/*
 * Watches on inodes: the events that the VFS reports and inotify delivers. A host-backed file system reports
 * nothing here, since the host's own inotify sees both the sentry's changes and everyone else's. Linux:
 * fs/notify/fsnotify.c.
 */
#pragma once

#include <sys/inotify.h>

#include "sentry/vfs/dentry.h"

struct watch {
    struct list link;
    struct inode *inode;
    /* `name` is a child's, or NULL. May remove this watch, and no other. */
    void (*event)(struct watch *watch, uint32_t mask, uint32_t cookie, const char *name);
    bool ignores_unlinked;
};

/* The watch keeps the inode referenced. Returns 0 or -ENOMEM. */
int watch_add(struct watch *watch, struct inode *inode);
void watch_remove(struct watch *watch);
/* The head of the inode's list of watches, or NULL if it has none. */
struct list *watches_of(const struct inode *inode);

/* Something happened to a file: tells its own watches and its directory's. */
void watch_report(const struct dentry *dentry, uint32_t mask);
/* The same for a change of size or attributes, which IN_EXCL_UNLINK does not hold back. */
void watch_report_attributes(const struct dentry *dentry, uint32_t mask);
/* Tells only this inode's watches. */
void watch_report_inode(struct inode *inode, uint32_t mask, uint32_t cookie, const char *name);
/* A name in `dir` for `child` came or went. */
void watch_report_entry(struct inode *dir, const char *name, const struct inode *child, uint32_t mask,
                        uint32_t cookie);
/* A dentry of the inode is gone. If it has no name either, reports IN_DELETE_SELF. */
void watch_report_released(struct inode *inode);
