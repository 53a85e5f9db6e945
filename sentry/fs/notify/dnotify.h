/*
 * dnotify, fcntl(F_NOTIFY): a signal when something happens in an open directory (Linux's fs/notify/dnotify).
 * It is built on an inotify watch whose events no guest reads.
 */
#pragma once

#include "sentry/kernel/task.h"

/* `mask` has DN_ flags, or is 0 to stop. Returns 0 or -errno. */
int dnotify_request(struct task *task, struct file *directory, int fd, unsigned mask);
