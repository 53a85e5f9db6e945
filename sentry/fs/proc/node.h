/*
 * The internals of synthetic.h: its inodes, shared by the directories (synthetic.c) and the files
 * (contents.c).
 */
#pragma once

#include "sentry/fs/proc/synthetic.h"

struct synthetic_node {
    struct inode inode;
    struct map_node link;
    struct synthetic_key key; /* holds a reference to the process */
    /*
     * For an intermediate directory of children such as "random/uuid": their prefix, slash included.
     * Otherwise "".
     */
    char prefix[];
};

static inline const struct synthetic_key *synthetic_key_of(struct inode *inode)
{
    return &container_of(inode, struct synthetic_node, inode)->key;
}

/* Returns 0, `if_gone` if the process or thread has gone, or -EACCES if the entry is private. */
int synthetic_check(struct caller *caller, const struct synthetic_key *key, int if_gone);

/* Whether the file is in /proc/sys or in /sys, whose files Linux treats apart from the rest of /proc. */
bool synthetic_is_setting(const struct dentry *dentry);

/* The inode operations of the same names. */
int synthetic_open(struct caller *caller, struct file *file);
int synthetic_readlink(struct caller *caller, struct dentry *link, char *target);
int synthetic_jump(struct caller *caller, struct dentry *link, struct path *out);
