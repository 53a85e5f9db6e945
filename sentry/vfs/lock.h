/*
 * Advisory locks: flock, POSIX and open file description locks. On a host-backed file each owner also holds
 * its locks on the host, through a descriptor of its own, so that they count for programs outside too. Linux:
 * fs/locks.c.
 */
#pragma once

#include "sentry/vfs/file.h"

struct lock_request {
    const void *owner; /* the descriptor table for a POSIX lock, otherwise the open file */
    bool whole_file;   /* flock(2), whose locks never meet the other two kinds */
    pid_t pid;         /* who took it; -1 for an open file description lock */
    short type;        /* F_RDLCK, F_WRLCK or F_UNLCK */
    off_t first, last; /* inclusive */
};

/* Woken whenever a guest's lock goes or weakens. A lock held outside has to be polled for. */
extern struct wait_queue lock_released;

/* Returns 0 or -errno. With -EAGAIN, `*blocker` is the owner in the way, or NULL for one outside. */
int lock_set(struct file *file, const struct lock_request *request, const void **blocker);

/* Replaces the request with a lock that is in its way, or sets its type to F_UNLCK. Returns 0 or -errno. */
int lock_test(struct file *file, struct lock_request *request);

/* Whether the owner's next `count` requests on the file are sure to meet no other lock, waiter or bound. */
bool lock_is_uncontended(const struct file *file, const void *owner, size_t count);

void lock_release_all(struct inode *inode, const void *owner);

typedef void lock_visitor(void *context, const struct inode *inode, const struct lock_request *lock);
void lock_visit_all(lock_visitor *visit, void *context);

/* Notes that one owner of POSIX locks waits for another. Returns NULL with `*err` -EDEADLK or -ENOMEM. */
struct lock_wait *lock_wait_begin(const void *owner, const void *blocker, int *err);
void lock_wait_end(void *wait);
