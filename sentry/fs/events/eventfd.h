/* eventfd(2): a counter to wait on. It lives in the sentry, and belongs to the open file. */
#pragma once

#include "sentry/vfs/file.h"

/* NULL without memory. */
struct file *eventfd_file_create(struct caller *caller, uint64_t count, bool semaphore, int flags);
bool file_is_eventfd(const struct file *file);
