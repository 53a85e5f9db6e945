/*
 * How system call handlers look up, install and close a task's descriptors. Linux: fdget(),
 * get_unused_fd_flags() and fd_install() in fs/file.c.
 */
#pragma once

#include "sentry/kernel/task.h"

/*
 * The file at `fd`, or NULL (EBADF) if there is none or it is O_PATH. The call holds it open until it ends,
 * so the handler has nothing to put, and a parked call keeps its file when another thread closes the number.
 * A call can hold two.
 */
struct file *task_file(struct task *task, int fd);
/* The same with O_PATH files allowed. */
struct file *task_any_file(struct task *task, int fd);
/* The file at `fd` without holding it, for calls over many descriptors. NULL for O_PATH too. */
struct file *task_peek_file(const struct task *task, int fd);

/* One more than the highest number that it may open. */
int task_fd_limit(const struct task *task);
/* Returns the lowest free number from `least` on, or -errno. It stays free until the handler returns. */
int task_reserve_fd(struct task *task, int minimum);
/* Gives a new reference to `file` the lowest free number. Returns that or -errno. */
int task_install(struct task *task, struct file *file, bool close_on_exec);
/* The same for a file just made, whose reference it takes over. NULL gives -ENOMEM. */
int task_install_new(struct task *task, struct file *file, bool close_on_exec);
/*
 * Installs both files and writes their numbers to the guest's `int[2]`, or does neither. Returns 0 or -errno.
 */
int task_install_pair(struct task *task, struct file *files[2], bool close_on_exec, guest_address numbers);
/* Returns 0 or -EBADF. */
int task_close(struct task *task, int fd);

/*
 * Gives the task a table, or a root and working directory, that it shares with nobody. Return 0 or -ENOMEM.
 */
int task_unshare_files(struct task *task);
int task_unshare_fs(struct task *task);
