/*
 * tmpfs (Linux's mm/shmem.c). Names and attributes live in the sentry, and so do a file's contents until it
 * is mapped, large or sparse. Then they move to a file in the backing: a private tmpfs of the host's, or the
 * scratch directory on the host's disk.
 */
#pragma once

#include "sentry/vfs/file.h"

struct tmpfs_options {
    int backing; /* a detached mount, whose size limits this one; -1 for a directory that stays empty */
    uint64_t max_inodes; /* zero for as many as the backing allows */
    mode_t mode;
    uid_t uid;
    gid_t gid;
    bool shares_backing; /* with others, and so has no size of its own */
    bool scratch;        /* the backing is a directory of a file system that the host uses too */
};

/* The caller owns `*root`. Both return 0 or -errno. */
int tmpfs_create(const struct tmpfs_options *options, struct dentry **root);

/*
 * Shows `lower` with every change kept in a tmpfs instead. It takes its root's attributes from `lower`. With
 * `lower` NULL it is a tmpfs that can lie on a snapshot.
 */
int overlay_create(const struct tmpfs_options *options, struct dentry *lower, struct dentry **root);

/* A file in no directory, named `name`, on a host memfd. `flags` say how it may be sealed. */
int tmpfs_create_memfd(struct caller *caller, const char *name, unsigned flags, struct file **out);
