/*
 * /proc, /sys and /sys/fs/cgroup, built from tables (synthetic.h). They show only the sandbox: what the host
 * knows is read through kernel/host_view.h and rewritten. The caller owns `*root`. All return 0 or -ENOMEM.
 */
#pragma once

#include "sentry/kernel/task.h"

int procfs_create(struct dentry **root);
int sysfs_create(struct dentry **root);
int cgroupfs_create(struct dentry **root);

/*
 * The process whose /proc/PID directory `file` is, which serves as a pidfd. NULL for any other file, or none.
 */
struct process *procfs_process_of(const struct file *file);

/* Gives /proc/sys/kernel/random/boot_id a new value, since to programs a rollback is like a reboot. */
void procfs_renew_boot_id(void);
