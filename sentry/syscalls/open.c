/* Making and closing descriptors. */
#include <linux/close_range.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "sentry/fs/events/eventfd.h"
#include "sentry/fs/pipe.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/kernel/leases.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/open.h"

#define OPEN_FLAGS \
    (O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC | O_ASYNC | \
     O_DIRECT | MACHINE_O_LARGEFILE | O_NOFOLLOW | O_NOATIME | O_CLOEXEC | O_PATH | O_TMPFILE)

#define MEMFD_NAME_BYTES 250
/* Linux 6.3 added these. */
#define MEMFD_NOEXEC_SEAL 8
#define MEMFD_HUGE_SIZE (0x3fU << 26)
#define MEMFD_EXEC 16

static void release_file(void *file)
{
    file_put(file);
}

static long open_at(struct task *task, int dirfd, guest_address text, int flags, mode_t mode,
                    unsigned restrictions)
{
    /* A FIFO counts as open, for whoever opens its other end, while this call waits. */
    struct file *file = task->state.data;
    if (!file) {
        struct guest_path path;
        int err = guest_path_read(task, dirfd, text, restrictions, &path);
        if (!err)
            err = task_reserve_fd(task, 0);
        if (err >= 0)
            err = vfs_open(&task->caller, &path.location, flags & OPEN_FLAGS, mode, &file);
        if (err == -EAGAIN && !(flags & O_NONBLOCK))
            return lease_wait(task);
        if (err)
            return err;
        task->state.data = file;
        task->state.release = release_file;
    }
    if (file->ops->is_open && !(flags & O_NONBLOCK) && !file->ops->is_open(file))
        return task_wait(task, file->queue, EVENTS_OPENED, -ERESTARTSYS);
    int fd = task_install(task, file, flags & O_CLOEXEC);
    stub_cache_note_open(task, fd, file);
    if (fd >= 0 && file_is_writable(file))
        credits_note_writer(task, fd, file);
    return fd;
}

long sys_open(struct task *task, const struct call *call)
{
    return open_at(task, AT_FDCWD, call->arg[0], call->arg[1], call->arg[2], 0);
}

long sys_openat(struct task *task, const struct call *call)
{
    return open_at(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3], 0);
}

long sys_creat(struct task *task, const struct call *call)
{
    return open_at(task, AT_FDCWD, call->arg[0], O_CREAT | O_WRONLY | O_TRUNC, call->arg[1], 0);
}

/* A newer program may pass a longer structure, as long as it asks for nothing with the rest. */
static int read_open_how(struct task *task, guest_address from, uint64_t size, struct open_how *how)
{
    char bytes[PAGE_BYTES];
    if (size < sizeof(*how) || size > sizeof(bytes))
        return size < sizeof(*how) ? -EINVAL : -E2BIG;
    if (task_read(task, from, bytes, size))
        return -EFAULT;
    for (size_t i = sizeof(*how); i < size; i++)
        if (bytes[i])
            return -E2BIG;
    memcpy(how, bytes, sizeof(*how));
    return 0;
}

long sys_openat2(struct task *task, const struct call *call)
{
    static const struct {
        uint64_t resolve;
        unsigned walk;
    } meanings[] = {
        {RESOLVE_NO_XDEV, WALK_NO_MOUNTS},       {RESOLVE_NO_MAGICLINKS, WALK_NO_MAGIC_LINKS},
        {RESOLVE_NO_SYMLINKS, WALK_NO_SYMLINKS}, {RESOLVE_BENEATH, WALK_BENEATH},
        {RESOLVE_IN_ROOT, WALK_IN_ROOT},         {RESOLVE_CACHED, 0},
    };
    struct open_how how;
    int err = read_open_how(task, call->arg[2], call->arg[3], &how);
    if (err)
        return err;
    unsigned restrictions = 0;
    uint64_t unknown = how.resolve;
    for (size_t i = 0; i < ARRAY_SIZE(meanings); i++) {
        restrictions |= how.resolve & meanings[i].resolve ? meanings[i].walk : 0;
        unknown &= ~meanings[i].resolve;
    }
    bool creates = how.flags & (O_CREAT | (O_TMPFILE & ~O_DIRECTORY));
    uint64_t allowed = how.flags & O_PATH ? O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC : OPEN_FLAGS;
    if (unknown || how.flags & ~allowed || how.mode & ~(uint64_t)(creates ? ALLPERMS : 0) ||
        (restrictions & WALK_BENEATH && restrictions & WALK_IN_ROOT))
        return -EINVAL;
    if (how.resolve & RESOLVE_CACHED && (creates || how.flags & O_TRUNC))
        return -EAGAIN;
    return open_at(task, call->arg[0], call->arg[1], (int)how.flags, (mode_t)how.mode, restrictions);
}

long sys_close(struct task *task, const struct call *call)
{
    return task_close(task, call->arg[0]);
}

long sys_close_range(struct task *task, const struct call *call)
{
    unsigned first = call->arg[0], last = call->arg[1], flags = call->arg[2];
    if (first > last || flags & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC))
        return -EINVAL;
    int err = flags & CLOSE_RANGE_UNSHARE ? task_unshare_files(task) : 0;
    for (unsigned fd = first; !err && fd <= last && fd < (unsigned)task->files->size; fd++) {
        if (flags & CLOSE_RANGE_CLOEXEC)
            task->files->entries[fd].close_on_exec = true;
        else
            task_close(task, (int)fd);
    }
    return err;
}

long sys_dup(struct task *task, const struct call *call)
{
    struct file *file = task_any_file(task, call->arg[0]);
    return file ? task_install(task, file, false) : -EBADF;
}

static long duplicate_to(struct task *task, int from, int to, bool close_on_exec)
{
    struct file *file = task_any_file(task, from);
    if (file && from == to)
        return to;
    int err = !file || to < 0 || to >= task_fd_limit(task) ? -EBADF : fd_table_grow(task->files, to);
    if (err)
        return err;
    task_close(task, to);
    fd_table_set(task->files, to, file, close_on_exec);
    return to;
}

long sys_dup2(struct task *task, const struct call *call)
{
    return duplicate_to(task, call->arg[0], call->arg[1], false);
}

long sys_dup3(struct task *task, const struct call *call)
{
    int from = call->arg[0], to = call->arg[1], flags = call->arg[2];
    return from == to || flags & ~O_CLOEXEC ? -EINVAL : duplicate_to(task, from, to, flags);
}

static long make_pipe(struct task *task, guest_address numbers, int flags)
{
    struct file *ends[2];
    int err = flags & ~(O_CLOEXEC | O_NONBLOCK | O_DIRECT)
                  ? -EINVAL
                  : pipe_create(&task->caller, flags & ~O_CLOEXEC, ends);
    if (err)
        return err;
    err = task_install_pair(task, ends, flags & O_CLOEXEC, numbers);
    file_put(ends[0]);
    file_put(ends[1]);
    return err;
}

long sys_pipe(struct task *task, const struct call *call)
{
    return make_pipe(task, call->arg[0], 0);
}

long sys_pipe2(struct task *task, const struct call *call)
{
    return make_pipe(task, call->arg[0], call->arg[1]);
}

static long make_eventfd(struct task *task, unsigned count, int flags)
{
    if (flags & ~(EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE))
        return -EINVAL;
    struct file *file =
        eventfd_file_create(&task->caller, count, flags & EFD_SEMAPHORE, flags & EFD_NONBLOCK);
    return task_install_new(task, file, flags & EFD_CLOEXEC);
}

long sys_eventfd(struct task *task, const struct call *call)
{
    return make_eventfd(task, call->arg[0], 0);
}

long sys_eventfd2(struct task *task, const struct call *call)
{
    return make_eventfd(task, call->arg[0], call->arg[1]);
}

long sys_memfd_create(struct task *task, const struct call *call)
{
    static const char prefix[] = "/memfd:";
    char name[sizeof(prefix) + MEMFD_NAME_BYTES];
    unsigned flags = call->arg[1];
    unsigned huge = flags & MFD_HUGETLB ? MFD_HUGETLB | MEMFD_HUGE_SIZE : 0;
    if (flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING | MEMFD_NOEXEC_SEAL | MEMFD_EXEC | huge) ||
        (flags & MEMFD_NOEXEC_SEAL && flags & MEMFD_EXEC))
        return -EINVAL;
    ssize_t length =
        guest_read_string(task->caller.memory, call->arg[0], stpcpy(name, prefix), MEMFD_NAME_BYTES);
    if (length < 0)
        return length == -ENAMETOOLONG ? -EINVAL : length;
    /* There are no huge pages of any size. */
    if (huge)
        return -ENODEV;
    struct file *file;
    int err = tmpfs_create_memfd(&task->caller, name, flags & (MFD_ALLOW_SEALING | MEMFD_NOEXEC_SEAL), &file);
    if (err)
        return err;
    if (flags & MEMFD_NOEXEC_SEAL)
        file->inode->mode &= ~(mode_t)0111;
    return task_install_new(task, file, flags & MFD_CLOEXEC);
}
