/* A descriptor that the stub cache remembers: its number, and its file's id, which shows a reuse of the
 * number. */
#pragma once

#include "sentry/vfs/file.h"

struct task;

struct cached_file {
    int fd;
    uint64_t id;
};

/* NULL if the number is closed, or leads to another file now. */
struct file *cached_file_get(const struct task *task, struct cached_file cached);
