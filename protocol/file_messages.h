/*
 * The protocol of the file service (CHANNEL_FILES), on a stream socket. A message is a header and up to three
 * parts: `name` and `text`, which are strings, and `data`.
 *
 * A tree travels as records, in either direction and with no replies. The top comes first and has the empty
 * name. Every other entry has its name in the innermost directory that is open:
 *
 *   tree = ENTRY of a directory, tree..., END_DIRECTORY
 *        | ENTRY of a regular file, DATA..., END_FILE      if contents travel and it is no FILES_HARD_LINK
 *        | any other ENTRY
 *        | PROBLEM
 */
#pragma once

#include <limits.h>
#include <sys/types.h>
#include <time.h>

#include "base/macros.h"

#define FILES_VERSION 1

#define FILES_MAX_DATA_BYTES (64 * KIB)
#define FILES_MAX_XATTR_BYTES (8 * KIB)

/* A file that is to replace another is written beside it, under a name that starts with this. */
#define FILES_DRAFT_PREFIX ".csbx-cp-"

/* In a request, `name` is an absolute path. */
enum files_type {
    /* Requests, each of which is answered by FILES_DONE, whose `error` is an errno or 0 */
    FILES_BEGIN,  /* as `status.uid` and `.gid`, with the capabilities `number` and the groups in `data` */
    FILES_XATTRS, /* `text` is the prefix of the extended attributes that entries carry from now on */
    FILES_STAT,   /* the answer is like an entry, with the path that has no symlinks as its `name` */
    FILES_OPEN,
    FILES_READ,   /* `status.size` bytes from `number` on, which come as FILES_DATA before the answer */
    FILES_CREATE, /* with `status.mode`; FILES_DATA follows */
    FILES_COMMIT, /* with the extended attributes in `data` */
    FILES_CLOSE,  /* also ends FILES_PUT; the answer repeats the error and `name` of a FILES_FAILED */
    FILES_MKDIR,
    FILES_RENAME, /* to `text` */
    FILES_REMOVE,
    FILES_GET,   /* a tree, `number` levels deep, which comes before the answer */
    FILES_PUT,   /* opens a directory, to which the records that follow add */
    FILES_WATCH, /* FILES_EVENT follows the answer, until a second answer gives an error */

    /* Records */
    FILES_ENTRY, /* `text` is a symlink's target; `data` has extended attributes, or FILES_MAP_HOLES's list */
    FILES_DATA,  /* at the offset `number`; what no record covers is a hole */
    /* If contents travel, the `data` of these two has the ACLs, made with snapshot_append_xattr(). */
    FILES_END_FILE,      /* with its `status`, or the `error` that has cut it short */
    FILES_END_DIRECTORY, /* with its `status`, or the `error` that has kept it from being read */
    FILES_PROBLEM,       /* `name` is left out because of `error` */

    /* From the sentry */
    FILES_DONE,
    FILES_FAILED, /* a record for the path `name` has met `error`; later ones are ignored */
    FILES_ALIVE,  /* a long request goes on */
    FILES_EVENT,  /* `number` is an inotify mask, and `name` a path from the watched directory */
    FILES_TYPES,
};

enum {
    FILES_FOLLOW = 1 << 0,    /* follow a final symlink */
    FILES_PARENTS = 1 << 1,   /* make missing parent directories, with mode 755 */
    FILES_RECURSIVE = 1 << 2, /* include all that lies below a directory */
    /* Of FILES_GET */
    FILES_CONTENTS = 1 << 3,
    FILES_MAP_HOLES = 1 << 4, /* a file's entry lists each extent that has data, as a struct tar_extent */
    /* Of records */
    FILES_HARD_LINK = 1 << 5, /* a further name for the earlier entry whose path from the top is `text` */
    FILES_ON_HOST = 1 << 6,   /* a directory shows the host's one that has this device and inode number */
    FILES_KEEP = 1 << 7,      /* FILES_END_DIRECTORY leaves the mode and the time as they are */
};

struct files_status {
    mode_t mode; /* with the type */
    uid_t uid;
    gid_t gid;
    uint32_t links;
    uint64_t size;
    uint64_t device, inode;
    struct timespec modified;
};

/* It borrows its parts. For sending, NULL stands for an empty one. Strings are shorter than PATH_MAX. */
struct files_message {
    enum files_type type;
    unsigned flags;
    int error;
    uint64_t number;
    struct files_status status;
    const char *name, *text;
    /* Extended attributes are pairs of strings: a name without the prefix, and a value. */
    const void *data;
    size_t size;
};

/* Encoded messages on their way to or from a descriptor. Zeroed, it is empty. */
struct files_queue {
    size_t start, end;
    char bytes[160 * KIB];
};

/* Whether one message with the most data fits, and two without data beside it. */
bool files_queue_has_room(const struct files_queue *queue);
/* There must be room. Parts that are too long are cut. */
void files_queue_put(struct files_queue *queue, const struct files_message *message);
/* Sends to a socket until the queue is empty, and never waits. Returns 0 or -errno. */
int files_queue_send(struct files_queue *queue, int socket);

/* Reads once. Returns 0 or -errno, which is -EPIPE at the end. Earlier messages' parts become invalid. */
int files_queue_receive(struct files_queue *queue, int fd);
/*
 * Takes the first message. Its strings are terminated, its error is an errno, and its sizes, offset and time
 * are in range. Returns 0, -EAGAIN if it is not whole yet, or -EPROTO.
 */
int files_queue_take(struct files_queue *queue, struct files_message *out);
