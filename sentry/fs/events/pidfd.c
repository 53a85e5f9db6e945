#include "sentry/fs/events/pidfd.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "sentry/vfs/anonymous.h"

/* PIDFD_GET_INFO, from Linux 6.13. The request's size field says how much the caller has room for. */
#define GET_INFO _IOC(_IOC_READ | _IOC_WRITE, 0xff, 11, 0)

enum {
    INFO_PID = 1,
    INFO_CREDS = 2,
    INFO_EXIT = 8,
};

/* The first version of Linux's struct pidfd_info. */
struct process_info {
    uint64_t mask, cgroup_id;
    uint32_t pid, tgid, ppid;
    uint32_t ruid, rgid, euid, egid, suid, sgid, fsuid, fsgid;
    int32_t exit_code;
};

static uint32_t pidfd_poll(struct caller *caller, struct file *file)
{
    return pidfd_process(file)->zombie ? EVENTS_READABLE : 0;
}

static struct process_info info_of(const struct process *process)
{
    const struct creds *creds = process_creds(process);
    return (struct process_info){
        .mask = INFO_PID | INFO_CREDS,
        .pid = (uint32_t)process->pid,
        .tgid = (uint32_t)process->pid,
        .ppid = process->parent ? (uint32_t)process->parent->pid : 0,
        .ruid = creds->user.real,
        .rgid = creds->group.real,
        .euid = creds->user.effective,
        .egid = creds->group.effective,
        .suid = creds->user.saved,
        .sgid = creds->group.saved,
        .fsuid = creds->user.filesystem,
        .fsgid = creds->group.filesystem,
    };
}

static long pidfd_ioctl(struct caller *caller, struct file *file, unsigned request, guest_address argument)
{
    const struct process *process = pidfd_process(file);
    struct process_info info;
    uint64_t wanted;
    if ((request & ~IOCSIZE_MASK) != GET_INFO || _IOC_SIZE(request) < sizeof(info))
        return -ENOTTY;
    if (!argument)
        return -EINVAL;
    if (guest_read(caller->memory, argument, &wanted, sizeof(wanted)))
        return -EFAULT;
    if (process_exists(process))
        info = info_of(process);
    else if (wanted & INFO_EXIT)
        info = (struct process_info){.mask = INFO_EXIT, .exit_code = process->wait_status};
    else
        return -ESRCH;
    /* The fields of later versions are cleared. */
    struct guest_range range = {argument, _IOC_SIZE(request)};
    struct io io = io_for_guest(caller->memory, &range, 1);
    if (!io_put_all(&io, &info, sizeof(info)))
        io_put_zeroes(&io, io.left);
    return io.left ? -EFAULT : 0;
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
    .ioctl = pidfd_ioctl,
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
