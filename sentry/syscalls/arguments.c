#include "sentry/syscalls/arguments.h"

#include <errno.h>

#include "sentry/arch/machine.h"

int guest_path_read(struct task *task, int dirfd, guest_address text, unsigned flags, struct guest_path *out)
{
    ssize_t length = guest_read_string(task->caller.memory, text, out->text, sizeof(out->text));
    if (length < 0)
        return (int)length;
    if (!length && !(flags & WALK_EMPTY))
        return -ENOENT;
    out->location = (struct location){NULL, out->text, flags};
    if (dirfd == AT_FDCWD || (*out->text == '/' && !(flags & WALK_IN_ROOT)))
        return 0;
    const struct file *start = task_any_file(task, dirfd);
    if (!start)
        return -EBADF;
    /* The walk of a lone "/" would take no step, and so not notice. */
    if (*out->text == '/' && !S_ISDIR(start->inode->mode))
        return -ENOTDIR;
    out->location.start = &start->path;
    return 0;
}

unsigned walk_flags_for(int at_flags)
{
    return (at_flags & AT_SYMLINK_NOFOLLOW ? 0 : WALK_FOLLOW) | (at_flags & AT_EMPTY_PATH ? WALK_EMPTY : 0);
}

static int find(struct task *task, int dirfd, guest_address text, unsigned flags, struct path *out)
{
    struct guest_path path;
    int err = guest_path_read(task, dirfd, text, flags, &path);
    return err ? err : walk(&task->caller, &path.location, out);
}

int guest_path_find(struct task *task, int dirfd, guest_address text, int at_flags, struct path *out)
{
    return find(task, dirfd, text, walk_flags_for(at_flags), out);
}

int guest_path_inspect(struct task *task, int dirfd, guest_address text, int at_flags, struct path *out)
{
    return find(task, dirfd, text, walk_flags_for(at_flags) | WALK_ATTRIBUTES, out);
}

static void limit_buffers(struct task *task, size_t count, struct guest_buffers *out)
{
    size_t total = 0;
    for (struct guest_range *range = out->ranges; range < out->ranges + count; range++) {
        range->size = MIN(range->size, IO_MAX_BYTES - total);
        total += range->size;
    }
    out->io = io_for_guest(task->caller.memory, out->ranges, count);
}

static int finish_buffers(struct task *task, size_t count, struct guest_buffers *out)
{
    for (const struct guest_range *range = out->ranges; range < out->ranges + count; range++)
        if (range->size > MACHINE_ADDRESS_END || range->start > MACHINE_ADDRESS_END - range->size)
            return -EFAULT;
    limit_buffers(task, count, out);
    return 0;
}

int guest_buffers_single(struct task *task, guest_address start, uint64_t size, struct guest_buffers *out)
{
    out->ranges[0] = (struct guest_range){start, size};
    return finish_buffers(task, 1, out);
}

static int read_vector(struct task *task, guest_address vector, uint64_t count, struct guest_buffers *out)
{
    if (count > IOV_MAX)
        return -EINVAL;
    if (task_read(task, vector, out->ranges, count * sizeof(*out->ranges)))
        return -EFAULT;
    for (size_t i = 0; i < count; i++)
        if (out->ranges[i].size > SSIZE_MAX)
            return -EINVAL;
    return 0;
}

int guest_buffers_vector(struct task *task, guest_address vector, uint64_t count, struct guest_buffers *out)
{
    return read_vector(task, vector, count, out) ?: finish_buffers(task, count, out);
}

int guest_buffers_foreign(struct task *task, guest_address vector, uint64_t count, struct guest_buffers *out)
{
    int err = read_vector(task, vector, count, out);
    if (err)
        return err;
    /* As bad an address as before, and one from which no range wraps around. */
    for (size_t i = 0; i < count; i++)
        out->ranges[i].start = MIN(out->ranges[i].start, (guest_address)INT64_MAX);
    limit_buffers(task, count, out);
    return 0;
}

int guest_timeout_read(struct task *task, guest_address from, int64_t *out)
{
    struct timespec timeout = {0};
    if (from && task_read(task, from, &timeout, sizeof(timeout)))
        return -EFAULT;
    if (!timespec_is_valid(timeout))
        return -EINVAL;
    *out = from ? time_from_timespec(timeout) : TIME_NEVER;
    return 0;
}

struct process *process_for_id(struct task *task, pid_t id)
{
    const struct task *thread = id ? task_find(id) : task;
    return thread ? thread->process : process_find(id);
}
