/*
 * Decoding the arguments that many calls share. All return 0 or -errno. Linux: getname(), user_path_at() and
 * import_iovec().
 */
#pragma once

#include "sentry/kernel/descriptors.h"
#include "sentry/kernel/park.h"
#include "sentry/vfs/walk.h"

static inline int task_read(struct task *task, guest_address from, void *to, size_t size)
{
    return guest_read(task->caller.memory, from, to, size);
}

static inline int task_write(struct task *task, guest_address to, const void *from, size_t size)
{
    return guest_write(task->caller.memory, to, from, size);
}

/* A path argument, copied, with the directory that it starts from. */
struct guest_path {
    struct location location;
    char text[PATH_MAX];
};

/* `flags` are WALK_ flags. The call holds the directory as task_file() does. */
int guest_path_read(struct task *task, int dirfd, guest_address text, unsigned flags, struct guest_path *out);
/* The WALK_ flags for AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
unsigned walk_flags_for(int at_flags);
/* Reads and resolves a path, honouring AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
int guest_path_find(struct task *task, int dirfd, guest_address text, int at_flags, struct path *out);
/* The same for a call that reads only attributes: the result may be a file that --deny-path covers. */
int guest_path_inspect(struct task *task, int dirfd, guest_address text, int at_flags, struct path *out);

/* A call's buffers. `io` points into the structure, so it must not be copied. */
struct guest_buffers {
    struct io io;
    struct guest_range ranges[IOV_MAX];
};

int guest_buffers_single(struct task *task, guest_address start, uint64_t size, struct guest_buffers *out);
/* From an array of iovec. Gives -EINVAL for more than IOV_MAX. */
int guest_buffers_vector(struct task *task, guest_address vector, uint64_t count, struct guest_buffers *out);
/* The same for ranges in another process, where a bad one is noticed only when the copy comes to it. */
int guest_buffers_foreign(struct task *task, guest_address vector, uint64_t count, struct guest_buffers *out);

/* A timespec that must be valid, as nanoseconds. A null pointer is TIME_NEVER. */
int guest_timeout_read(struct task *task, guest_address from, int64_t *out);

/* The process with this pid, or with a thread of this tid; for 0, the caller's. NULL if there is none. */
struct process *process_for_id(struct task *task, pid_t id);

/* Writes a result that the guest may have declined with a null pointer. */
static inline int task_write_optional(struct task *task, guest_address to, const void *from, size_t size)
{
    return to ? task_write(task, to, from, size) : 0;
}
