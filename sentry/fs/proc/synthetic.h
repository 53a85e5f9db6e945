/*
 * File systems generated from tables, like Linux's kernfs with seq_file. An entry describes a kind of file,
 * and a key says which one of that kind is meant. Nothing is stored: an inode exists while it is referenced,
 * and a file's text is generated whenever it is read from the start.
 *
 * A child's name may hold slashes ("random/uuid"); the intermediate directories are then implied.
 */
#pragma once

#include "sentry/kernel/task.h"

#define SYNTHETIC_DIRECTORY (S_IFDIR | 0555)
#define SYNTHETIC_FILE (S_IFREG | 0444)
#define SYNTHETIC_LINK (S_IFLNK | 0777)

/* The most that one file holds. The smaps of a process with all the mappings that Linux allows fit. */
#define SYNTHETIC_MAX_BYTES (64 * MIB)
#define SYNTHETIC_BUFFER BUFFER_INIT(SYNTHETIC_MAX_BYTES)

/* A child inherits all of its directory's key but the entry. */
struct synthetic_key {
    const struct synthetic_entry *entry;
    struct process *process; /* owns the file, which is gone once it is reaped; or NULL */
    pid_t tid;               /* one of its threads, or 0 */
    size_t item, detail;     /* such as a descriptor, or an interface and one of its files */
};

/* A listing or a lookup in progress. */
struct synthetic_scan;
void synthetic_offer(struct synthetic_scan *scan, const char *name, const struct synthetic_key *child);
void synthetic_offer_number(struct synthetic_scan *scan, int number, const struct synthetic_key *child);

/* The functions that return an int return 0 or -errno. */
struct synthetic_entry {
    const char *name; /* NULL ends a table */
    mode_t mode;
    bool private;   /* only for those who may inspect the process */
    int own_access; /* what the process itself may do whoever owns the file: R_OK, W_OK and X_OK */
    long variant;   /* for a function that serves several entries */

    /* A file's text or a link's target: fixed, or generated. */
    const char *text;
    int (*show)(struct caller *caller, const struct synthetic_key *key, struct buffer *out);
    /* Handles a write, whose data is cut to a short string. */
    int (*store)(struct caller *caller, const struct synthetic_key *key, const char *text);
    /* For a file that is not text. */
    const struct file_ops *ops;
    /* Resolves a magic link, such as /proc/PID/fd/N. The caller owns `*out`. */
    int (*jump)(const struct synthetic_key *key, struct path *out);
    /* Adjusts the inode's default attributes. */
    void (*refresh)(const struct synthetic_key *key, struct inode *inode);

    /* A directory's fixed children, and those that vary. `child` starts as a copy of the directory's key. */
    const struct synthetic_entry *children;
    void (*offer)(struct synthetic_scan *scan, struct synthetic_key child);
    /* Looks up a varying child by number, without going through them all. */
    bool (*find)(int number, struct synthetic_key *child);
};

/* The caller owns `*root`. Returns 0 or -ENOMEM. */
int synthetic_create(const char *type, long magic, const struct synthetic_entry *top, struct dentry **root);

/* The thread that a key names, or else its process's leader. NULL if it has exited. */
struct task *synthetic_task(const struct synthetic_key *key);
/* May the caller look into the key's process? */
bool synthetic_may_inspect(struct caller *caller, const struct synthetic_key *key);
