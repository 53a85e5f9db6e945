/*
 * Open files, shared by reference count, and the operations that each kind implements. Linux: struct file and
 * struct file_operations.
 *
 * An operation never blocks: it returns -EAGAIN, and the system call is parked on the file's `queue` and
 * tries again (sentry/kernel/park.h). It may also return -ERESTARTSYS after sending the caller a signal.
 */
#pragma once

#include <fcntl.h>

#include "sentry/arch/machine.h"
#include "sentry/vfs/io.h"
#include "sentry/vfs/mount.h"
#include "sentry/vfs/wait.h"

/* Linux's own codes for an interrupted call. Guests never see them. */
#define ERESTARTSYS 512    /* restart, unless a handler without SA_RESTART runs */
#define ERESTARTNOINTR 513 /* restart in any case */
#define ERESTARTNOHAND 514 /* restart, unless any handler runs */

/*
 * From an operation on a regular file that has done nothing yet, because the file is being copied up or
 * another task is in the middle of a long transfer. The call is run again when `file_busy_queue` is woken.
 */
#define FILE_BUSY (-ERESTARTNOINTR)
extern struct wait_queue file_busy_queue;

/* So many regular files may use their `credit`, provided that no file changes in any other way. */
#define FILE_MAX_CREDITED 2

/* What `map` returns for a file that maps as fresh memory. */
#define FILE_MAPS_ANONYMOUS INT32_MAX

struct dirent_sink {
    size_t room; /* about how many bytes of linux_dirent64 records are wanted */
    /* `next` is the position after this entry. Returns false if there is no room for it. */
    bool (*add)(struct dirent_sink *sink, const char *name, uint64_t inode, unsigned char type, off_t next);
};

struct file_ops {
    /*
     * Return the bytes moved or -errno. `offset` means something only if the file can `seek`. A blocking
     * write that comes up short is called again for the rest; `io->done` tells it so.
     */
    ssize_t (*read)(struct caller *caller, struct file *file, struct io *io, off_t offset);
    ssize_t (*write)(struct caller *caller, struct file *file, struct io *io, off_t offset);
    /* Reads without consuming. Only pipes have it. */
    ssize_t (*peek)(struct file *file, struct io *io);
    /*
     * How many bytes writes are sure to take at once, and for a regular file to leave no hole with, at its
     * position or at any offset up to its size. For a stream that holds until a write, a control call, or
     * file_revoke_credits(). For a pipe's reading end, it is what reads are sure to get. May be NULL.
     */
    size_t (*credit)(const struct file *file);
    /* Returns the new position or -errno. NULL for a stream. */
    off_t (*seek)(struct file *file, off_t offset, int whence);
    /*
     * The present readiness, as an epoll mask. NULL for a file that is always ready and that epoll refuses.
     */
    uint32_t (*poll)(struct caller *caller, struct file *file);
    /* Returns -ENOTTY for a request that it does not know. */
    long (*ioctl)(struct caller *caller, struct file *file, unsigned request, guest_address argument);
    /* The fcntl commands that belong to one kind of file: pipe sizes and seals. */
    long (*control)(struct caller *caller, struct file *file, int command, uint64_t argument);
    /* Lists a directory from `file->offset` on, and advances that. */
    int (*list)(struct caller *caller, struct file *file, struct dirent_sink *sink);
    /* Only files with stored contents have this, and only they are subject to RLIMIT_FSIZE. */
    int (*allocate)(struct caller *caller, struct file *file, int mode, off_t offset, off_t length);
    /* Returns a new host descriptor for the contents that has no more access than `file`, or -errno. */
    int (*map)(struct caller *caller, struct file *file, bool shared);
    /* Tells apart the host files that `map` gives over time. NULL if that is always the same one. */
    uint64_t (*map_id)(const struct file *file, bool shared);
    /* Returns a new host descriptor to call fsync on, or -errno. */
    int (*sync_handle)(struct file *file);
    /* Opens the host's file anew, for one owner to hold locks through. Returns the descriptor or -errno. */
    int (*lock_handle)(struct file *file);
    /* False while a blocking open still has to wait, as that of a FIFO does for the other end. */
    bool (*is_open)(struct file *file);
    /* Adds lines to /proc/PID/fdinfo/N. */
    void (*describe)(struct file *file, struct buffer *out);
    /* One descriptor of the file is being closed in this table. */
    void (*flush)(struct file *file, const void *fd_table);
    void (*release)(struct file *file);
    bool signals_owner; /* O_ASYNC works, though it is no FIFO, socket or device */
};

/* Something that refers to a file without keeping it open, and has to go when it does. */
struct file_dependent {
    struct list link;
    /* Must take the dependent off the list. */
    void (*file_closed)(struct file_dependent *dependent);
};

struct file {
    const struct file_ops *ops;
    void *data;
    struct wait_queue *queue; /* woken when `poll` may have changed */
    struct path path;
    struct inode *inode; /* the path's */
    int flags;           /* as F_GETFL gives them */
    unsigned references;
    bool counted_as_writer;
    off_t offset;
    uint64_t id; /* never used twice */
    struct list dependents;
    struct {
        pid_t tid;
        int fd;
    } credited; /* the latest to transfer, and the only one that may have a stream's credit */
};

/* Ids only grow, so they also tell what happened before a file was opened and what after. */
uint64_t file_next_id(void);

/* A file without operations yet, with one reference. NULL without memory. */
struct file *file_create(const struct path *path, int flags);
struct file *file_get(struct file *file);
/* Accepts NULL. */
void file_put(struct file *file);

static inline void file_put_variable(struct file **file)
{
    file_put(*file);
}
#define AUTO_FILE CLEANUP(file_put_variable)

/* The first dependent of the kind that has this function, or NULL. */
struct file_dependent *file_find_dependent(const struct file *file,
                                           void (*file_closed)(struct file_dependent *));

bool file_is_readable(const struct file *file);
bool file_is_writable(const struct file *file);

/*
 * Check the access mode and limits, then run the operation once. `position` is advanced; NULL for the file's.
 */
ssize_t file_read(struct caller *caller, struct file *file, struct io *io, off_t *position);
ssize_t file_write(struct caller *caller, struct file *file, struct io *io, off_t *position);
uint32_t file_poll(struct caller *caller, struct file *file);

/* Call before the reply to a call that closes a stream, or gives it another reader or writer. */
void file_revoke_credits(void);

/* `seek` for a file of `inode->size` bytes without holes, and for one whose position never moves. */
off_t file_seek_plain(struct file *file, off_t offset, int whence);
off_t file_seek_nowhere(struct file *file, off_t offset, int whence);

/* Returns 0, or raises SIGXFSZ and returns -EFBIG, for a file that is to reach `size` bytes. */
int file_check_size_limit(struct caller *caller, off_t size);
