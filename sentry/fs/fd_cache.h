/*
 * Host descriptors that can be opened again when they are needed. Only the most recently used few hundred
 * stay open, and none for long, so a sandbox's files do not each cost one and an idle sandbox pins nothing.
 */
#pragma once

#include "base/list.h"

struct cached_fd {
    struct list link;
    int fd; /* -1 while closed */
    /* Called last when the cache lets go of the descriptor, and may free the structure. May be NULL. */
    void (*closed)(struct cached_fd *cached);
};

/* How many descriptors a cache may hold, so that under a low RLIMIT_NOFILE guests' files still get some. */
size_t fd_cache_capacity(void);
/* Takes over `fd` for a closed entry. It stays open through the present VFS operation at least. */
void fd_cache_put(struct cached_fd *cached, int fd);
/* The descriptor, or -1. */
int fd_cache_get(struct cached_fd *cached);
void fd_cache_close(struct cached_fd *cached);
