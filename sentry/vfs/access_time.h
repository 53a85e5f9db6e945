/*
 * Access times of the inodes that the sentry stores, under the mount's relatime, strictatime, noatime and
 * nodiratime. The host updates those of its own files. A new access time is no change to the file for
 * --changes or snapshots, and copies nothing up. Linux: touch_atime() in fs/inode.c.
 */
#pragma once

#include "sentry/vfs/file.h"

/* Records that a symlink was read or followed. */
void access_time_touch(const struct path *path);
/* Records that a file was read, listed or mapped, unless it has O_NOATIME. */
void access_time_touch_file(const struct file *file);
/* Moves a FIFO's modification time, so that under relatime the next read counts too. */
void access_time_note_fifo_write(const struct file *file);
