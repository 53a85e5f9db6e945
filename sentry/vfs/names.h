/*
 * Reading a directory for the sentry's own purposes, whatever file system it is on. Linux: iterate_dir()
 * called from inside the kernel.
 */
#pragma once

#include "sentry/vfs/dentry.h"

/* Appends the names but "." and "..", each with its NUL. Checks no permission. Returns 0 or -errno. */
int names_list(struct dentry *dir, struct buffer *out);
/* The same for a directory that is open. It includes the names that --hide covers. */
int names_read(struct caller *caller, struct file *file, struct buffer *out);

#define names_for_each(name, names) \
    for (const char *name = buffer_text(names); name < buffer_text(names) + (names)->size; \
         name += strlen(name) + 1)
