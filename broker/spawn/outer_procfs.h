/*
 * The outer procfs: the /proc that csbx was started with. Linux refuses a new procfs to a user namespace
 * while part of that one is covered by a mount, as it is in a container. The broker then reads this one,
 * covers and all. It belongs to an ancestor of the broker's pid namespace, so it lists a process under
 * another number, here called its entry, and it lists processes outside the sandbox too. The sentry never
 * gets it.
 */
#pragma once

#include <sys/types.h>

/* Call before the pivot. Returns a detached copy of the mount, or -errno. */
int outer_procfs_open(void);

/* How many pid namespaces the broker's lies below that of `procfs`. */
int outer_procfs_depth(int procfs);

/* Translate between a pid in the broker's namespace and its entry. Return 0 if there is no such process. */
pid_t outer_procfs_entry(int procfs, pid_t pid);
pid_t outer_procfs_pid(int procfs, int depth, pid_t entry);

/* The entry of the thread of process `entry` that knows itself as `tid`, or 0. */
pid_t outer_procfs_thread(int procfs, pid_t entry, pid_t tid);
