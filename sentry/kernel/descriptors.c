#include "sentry/kernel/descriptors.h"

#include <errno.h>

#include "sentry/platform/fd_injection.h"

struct file *task_any_file(struct task *task, int fd)
{
    struct call_state *state = &task->state;
    size_t slot = 0;
    for (; slot < ARRAY_SIZE(state->held) && state->held[slot].file; slot++)
        if (state->held[slot].fd == fd)
            return state->held[slot].file;

    const struct fd_entry *entry = fd_table_entry(task->files, fd);
    if (!entry || slot == ARRAY_SIZE(state->held))
        return NULL;
    state->held[slot].fd = fd;
    return state->held[slot].file = file_get(entry->file);
}

static struct file *unless_path_only(struct file *file)
{
    return file && !(file->flags & O_PATH) ? file : NULL;
}

struct file *task_file(struct task *task, int fd)
{
    return unless_path_only(task_any_file(task, fd));
}

struct file *task_peek_file(const struct task *task, int fd)
{
    const struct fd_entry *entry = fd_table_entry(task->files, fd);
    return entry ? unless_path_only(entry->file) : NULL;
}

struct file *cached_file_get(const struct task *task, struct cached_file cached)
{
    const struct fd_entry *entry = fd_table_entry(task->files, cached.fd);
    return entry && entry->file->id == cached.id ? entry->file : NULL;
}

int task_fd_limit(const struct task *task)
{
    return (int)MIN(task->process->limits[RLIMIT_NOFILE].rlim_cur, FD_TABLE_MAX);
}

int task_reserve_fd(struct task *task, int minimum)
{
    return fd_table_reserve(task->files, minimum, task_fd_limit(task));
}

int task_install(struct task *task, struct file *file, bool close_on_exec)
{
    int fd = task_reserve_fd(task, 0);
    if (fd >= 0)
        fd_table_set(task->files, fd, file, close_on_exec);
    return fd;
}

int task_install_new(struct task *task, struct file *file, bool close_on_exec)
{
    int fd = file ? task_install(task, file, close_on_exec) : -ENOMEM;
    file_put(file);
    return fd;
}

int task_install_pair(struct task *task, struct file *files[2], bool close_on_exec, guest_address numbers)
{
    int fds[2] = {task_install(task, files[0], close_on_exec)};
    fds[1] = fds[0] < 0 ? fds[0] : task_install(task, files[1], close_on_exec);
    int err = fds[1] < 0 ? fds[1] : guest_write(task->caller.memory, numbers, fds, sizeof(fds));
    if (err) {
        fd_table_close(task->files, fds[0]);
        fd_table_close(task->files, fds[1]);
    }
    return err;
}

int task_close(struct task *task, int fd)
{
    int err = fd_table_close(task->files, fd);
    if (!err)
        thread_revoke_fd(&task->thread, fd);
    return err;
}

int task_unshare_files(struct task *task)
{
    if (task->files->references == 1)
        return 0;
    struct fd_table *own = fd_table_create(task->files);
    if (!own)
        return -ENOMEM;
    stub_cache_leave_table(task);
    fd_table_put(task->files);
    task->files = own;
    thread_unshare_fds(&task->thread);
    return 0;
}

int task_unshare_fs(struct task *task)
{
    struct fs_context *shared = task->caller.fs;
    struct fs_context *own = fs_context_create(shared->root, shared->cwd, shared->umask);
    if (!own)
        return -ENOMEM;
    fs_context_put(shared);
    task->caller.fs = own;
    return 0;
}
