/*
 * POSIX message queues. Each is an inode in the one directory of the mqueue file system, which every mount of
 * that type shows, and which the mq_ calls reach without any mount. An inode owns its messages. Linux:
 * ipc/mqueue.c.
 */
#pragma once

#include <mqueue.h>
#include <signal.h>

#include "sentry/kernel/task.h"

#define MQUEUE_PRIORITIES 32768
/* For SIGEV_THREAD the C library passes a netlink socket, and a cookie of this size to be sent to it. */
#define MQUEUE_COOKIE_BYTES 32

struct mqueue_message {
    struct list link;
    unsigned priority;
    size_t size;
    char bytes[];
};

/* What mq_notify has asked for. It holds references to `process` and `socket`. */
struct mqueue_notification {
    struct process *process; /* NULL if there is no request */
    const void *fd_table;    /* closing any descriptor of the queue in this table ends the request */
    int method, signal;
    union sigval value;
    struct file *socket;
    char cookie[MQUEUE_COOKIE_BYTES];
};

struct mqueue {
    struct inode inode;
    struct list link; /* among all queues, the unlinked too */
    char *name;       /* NULL once it is unlinked */
    struct map_node name_node;
    uid_t charged_user; /* whose RLIMIT_MSGQUEUE it counts against */
    size_t max_messages, max_message_bytes;
    struct list messages; /* by falling priority, and then by age */
    size_t count, bytes;
    struct wait_queue waiters;   /* senders and pollers */
    struct wait_queue receivers; /* calls that wait for a message, and so forestall a notification */
    struct mqueue_notification notification;
};

/* filesystem.c */

/* The directory, for a mount. The caller owns `*root`. Returns 0 or -ENOMEM. */
int mqueue_root(struct dentry **root);
/* `attributes` may be NULL. The caller owns `*out`. Both return 0 or -errno. */
int mqueue_open(struct caller *caller, const char *name, int flags, mode_t mode,
                const struct mq_attr *attributes, struct file **out);
int mqueue_unlink(struct caller *caller, const char *name);
void mqueue_unlink_all(void);

/* queue.c */

extern const struct file_ops mqueue_file_ops;

/* NULL if the file is NULL or no queue. */
struct mqueue *mqueue_of(const struct file *file);
/* Takes over `message`. The queue must have room. */
void mqueue_add(struct mqueue *queue, struct mqueue_message *message, const struct task *sender);
/* The caller owns the result. NULL if the queue is empty. */
struct mqueue_message *mqueue_take(struct mqueue *queue);
/* Takes references of its own. Returns 0 or -EBUSY. */
int mqueue_request_notification(struct mqueue *queue, const struct mqueue_notification *request);
void mqueue_cancel_notification(struct mqueue *queue);
