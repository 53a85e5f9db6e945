#include "sentry/fs/tty/pty.h"

#include <errno.h>
#include <string.h>
#include <sys/sysmacros.h>

static void gap_expired(struct timer *timer)
{
    wait_queue_wake(&container_of(timer, struct pty, gap)->slave_queue, EVENTS_READABLE);
}

void pty_init(struct pty *pty)
{
    discipline_init(&pty->discipline);
    wait_queue_init(&pty->master_queue);
    wait_queue_init(&pty->slave_queue);
    pty->gap.expire = gap_expired;
    pty->locked = true;
}

void pty_destroy(struct pty *pty)
{
    loop_disarm(&pty->gap);
    wait_queue_destroy(&pty->master_queue);
    wait_queue_destroy(&pty->slave_queue);
    discipline_free(&pty->discipline);
}

void pty_notify(struct pty *pty)
{
    struct discipline *discipline = &pty->discipline;
    unsigned wakeups = discipline->wakeups;
    uint64_t signals = discipline->signals;
    discipline->wakeups = 0;
    discipline->signals = 0;

    for (; signals; signals &= signals - 1)
        jobs_signal_foreground(pty, __builtin_ctzll(signals));
    uint32_t slave =
        (wakeups & WAKE_INPUT ? EVENTS_READABLE : 0) | (wakeups & WAKE_OUTPUT_ROOM ? EVENTS_WRITABLE : 0);
    uint32_t master = (wakeups & WAKE_OUTPUT ? EVENTS_READABLE | EPOLLPRI : 0) |
                      (wakeups & WAKE_INPUT_ROOM ? EVENTS_WRITABLE : 0);
    if (slave)
        wait_queue_wake(&pty->slave_queue, slave);
    if (master)
        wait_queue_wake(&pty->master_queue, master);
}

void pty_resize(struct pty *pty, struct winsize size)
{
    if (!memcmp(&pty->size, &size, sizeof(size)))
        return;
    pty->size = size;
    jobs_signal_foreground(pty, SIGWINCH);
}

void pty_close_master(struct pty *pty)
{
    pty->hung_up = true;
    pty->inode.links = 0;
    jobs_hang_up(pty);
    wait_queue_wake(&pty->slave_queue, EVENTS_ALL);
    inode_put(&pty->inode);
}

static int open_auxiliary(struct caller *caller, struct file *file, unsigned minor)
{
    if (minor == TTY_MINOR_PTMX)
        return master_open(caller, file);
    const struct task *task = task_of(caller);
    struct pty *pty = NULL;
    if (minor == TTY_MINOR_CONSOLE)
        pty = console_pty();
    else if (minor == TTY_MINOR_TTY && task)
        pty = jobs_terminal_of(task->process);
    return pty ? slave_open(caller, pty, file) : -ENXIO;
}

int tty_open_device(struct caller *caller, struct file *file)
{
    dev_t device = file->inode->special_device;
    if (major(device) == TTY_AUXILIARY_MAJOR)
        return open_auxiliary(caller, file, minor(device));
    if (major(device) != TTY_SLAVE_MAJOR)
        return -ENXIO;

    /* A node with the same number elsewhere does not say which devpts is meant. */
    struct pty *pty = devpts_pty_of(file->inode);
    int err = pty ? slave_open(caller, pty, file) : -EIO;
    const struct task *task = task_of(caller);
    if (!err && task && !(file->flags & O_NOCTTY) && file_is_readable(file))
        jobs_acquire(pty, task->process);
    return err;
}
