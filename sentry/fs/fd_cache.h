/*
 * An LRU cache of host descriptors that can be reopened on demand. Only a few hundred stay open, and none for
 * long, so a sandbox's files do not each cost a descriptor and an idle sandbox pins nothing. The user embeds
 * a `cached_fd`; the cache owns the descriptor in it.
 */
#pragma once

#include "base/list.h"

struct cached_fd {
    struct list link;
    int fd; /* -1 while closed */
    /* Called after the cache has closed the descriptor. It may free the structure. May be NULL. */
    void (*closed)(struct cached_fd *cached);
};

/* How many descriptors a cache may hold, so that under a low RLIMIT_NOFILE guests' files still get some. */
size_t fd_cache_capacity(void);
/* Takes over `fd` for a closed entry. It stays open at least until the current VFS operation ends. */
void fd_cache_put(struct cached_fd *cached, int fd);
/* The descriptor, or -1. */
int fd_cache_get(struct cached_fd *cached);
void fd_cache_close(struct cached_fd *cached);
