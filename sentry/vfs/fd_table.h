/*
 * Descriptor tables, which tasks share by reference count. A table holds a reference to each of its files,
 * and is the owner of its processes' POSIX locks. The numbers are unrelated to the host's. Linux: struct
 * files_struct.
 */
#pragma once

#include "sentry/vfs/file.h"

/* The highest that RLIMIT_NOFILE can go. */
#define FD_TABLE_MAX (1 << 20)

/* How many of the lowest numbers `closed` covers. */
#define FD_TABLE_TRACKED 1024

struct fd_entry {
    struct file *file; /* NULL where the number is free */
    bool close_on_exec;
};

struct fd_table {
    unsigned references;
    int size;
    int first_free; /* no lower number is free */
    struct fd_entry *entries;
    uint64_t version; /* changes with any entry's file, and is no other table's */
    uint64_t closed[FD_TABLE_TRACKED /
                    64]; /* a bit is set by each close, and in a new table; a reader clears it */
    void *latest_user; /* the task that made the latest call, and the only one whose stub may use the table */
};

/* An empty table, or a copy of `from`. NULL without memory. */
struct fd_table *fd_table_create(const struct fd_table *from);
void fd_table_put(struct fd_table *table);

/* NULL if the number is not open. Valid until the table changes. */
struct fd_entry *fd_table_entry(const struct fd_table *table, int fd);

/* Returns the lowest free number in [`least`, `limit`), with room made for it, or -EMFILE or -ENOMEM. */
int fd_table_reserve(struct fd_table *table, int minimum, int limit);
/* Makes room for `fd`. Returns 0 or -ENOMEM. */
int fd_table_grow(struct fd_table *table, int fd);
/* Puts a new reference to `file` at a free number that there is room for. */
void fd_table_set(struct fd_table *table, int fd, struct file *file, bool close_on_exec);
/* Returns 0 or -EBADF. */
int fd_table_close(struct fd_table *table, int fd);
