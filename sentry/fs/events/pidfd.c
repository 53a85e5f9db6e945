#include "sentry/fs/events/pidfd.h"

#include "sentry/vfs/anonymous.h"

static uint32_t pidfd_poll(struct caller *caller, struct file *file)
{
    return pidfd_process(file)->zombie ? EVENTS_READABLE : 0;
}

static void pidfd_describe(struct file *file, struct buffer *out)
{
    const struct process *process = pidfd_process(file);
    pid_t pid = process_exists(process) ? process->pid : -1;
    buffer_printf(out, "Pid:\t%d\nNSpid:\t%d\n", pid, pid);
}

static void pidfd_release(struct file *file)
{
    process_put(file->data);
}

static const struct file_ops pidfd_ops = {
    .poll = pidfd_poll,
    .describe = pidfd_describe,
    .release = pidfd_release,
};

struct process *pidfd_process(const struct file *file)
{
    return file && file->ops == &pidfd_ops ? file->data : NULL;
}

struct file *pidfd_file_create(struct caller *caller, struct process *process, int flags)
{
    struct file *file = anonymous_file_create(caller, "anon_inode:[pidfd]", 0600, O_RDWR | flags);
    if (file) {
        file->ops = &pidfd_ops;
        file->data = process_get(process);
        file->queue = &process->exit_queue;
    }
    return file;
}
