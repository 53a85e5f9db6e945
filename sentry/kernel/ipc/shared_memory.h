/*
 * System V shared memory. A segment is a file that attaching maps. The sentry does not see munmap, so it
 * compares its records with the host's maps before it acts on them or shows them. Linux: ipc/shm.c.
 */
#pragma once

#include <sys/shm.h>

#include "protocol/tunables.h"
#include "sentry/kernel/ipc/ipc.h"

struct segment {
    struct ipc_object object;
    struct file *file;
    size_t size;
    dev_t host_device; /* of the file, once it has been attached */
    uint64_t host_inode;
    pid_t creator, last_user;
    time_t attached, detached;
    unsigned long attachments;
};

extern struct ipc_table segments;

static inline struct segment *segment_of(struct ipc_object *object)
{
    return object ? container_of(object, struct segment, object) : NULL;
}

/* Takes a reference to `file`. Returns the id or -ENOMEM. */
int segment_create(struct task *task, key_t key, int flags, struct file *file, size_t size);
size_t segment_resident_bytes(const struct segment *segment);
/* IPC_RMID: the segment goes with its last attachment. */
void segment_remove(struct segment *segment);

/* Record what the host has mapped. Returns 0 or -ENOMEM. */
int shared_memory_attach(struct process *process, struct segment *segment, guest_address address);
/* Returns the size of what was attached there, or 0. */
size_t shared_memory_detach(struct process *process, guest_address address);
/* Detaches what the process has unmapped or mapped over. That may destroy a removed segment. */
void shared_memory_review(struct process *process);
void shared_memory_review_all(void);
void shared_memory_inherit(struct process *child, const struct process *parent);
void shared_memory_detach_all(struct process *process);
