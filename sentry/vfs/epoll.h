/*
 * Epoll sets. Each keeps a list of the files that may be ready, so the cost of collecting events does not
 * grow with the number of idle files. Linux: fs/eventpoll.c.
 */
#pragma once

#include "sentry/vfs/file.h"

/* NULL without memory. */
struct file *epoll_file_create(struct caller *caller);
bool file_is_epoll(const struct file *file);

/* epoll_ctl for `target`, which has the number `fd`. Returns 0 or -errno. */
int epoll_control(struct caller *caller, struct file *epoll, int operation, int fd, struct file *target,
                  struct epoll_event event);
/* How many times epoll_control() has changed the set. */
uint64_t epoll_version(const struct file *epoll);

/* Writes up to `maximum` events to the guest. Returns how many, or -EFAULT with none of them used up. */
int epoll_collect(struct caller *caller, struct file *epoll, guest_address to, int maximum);
