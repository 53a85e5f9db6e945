/*
 * signalfd(2). Pending signals are in the host's queues, so a read injects a call into the reading thread to
 * dequeue them.
 */
#pragma once

#include "sentry/vfs/file.h"

/* NULL without memory. */
struct file *signalfd_file_create(struct caller *caller, uint64_t mask, int flags);
/* Returns 0, or -EINVAL if the file is no signalfd. */
int signalfd_set_mask(struct file *file, uint64_t mask);
