/* The terminal as programs use it: /dev/pts/N, /dev/tty and /dev/console. */
#include <errno.h>

#include "sentry/fs/tty/requests.h"

#define VTIME_UNIT (100 * MILLISECOND)

/* With both VMIN and VTIME set, a read settles for less once no byte has come for VTIME. */
static bool gap_has_passed(struct pty *pty, int64_t length)
{
    size_t input = discipline_input_size(&pty->discipline);
    if (input != pty->gap_input) {
        pty->gap_input = input;
        loop_arm(&pty->gap, clock_now() + length);
    }
    return !pty->gap.armed;
}

/* Returns 1 if the read can take input now, 0 if it ends without any, or -EAGAIN. */
static int await_input(struct pty *pty, struct io *io)
{
    const struct discipline *discipline = &pty->discipline;
    bool any = discipline_has_input(discipline, 1);
    if (discipline->settings.c_lflag & ICANON)
        return any ? 1 : -EAGAIN;

    size_t minimum = discipline->settings.c_cc[VMIN];
    int64_t time = discipline->settings.c_cc[VTIME] * VTIME_UNIT;
    if (any) {
        bool enough = io->nonblocking || discipline_has_input(discipline, MIN(minimum, io->left));
        return enough || (time && gap_has_passed(pty, time)) ? 1 : -EAGAIN;
    }
    if (io->timed_out || (!minimum && !time))
        return 0;
    if (!minimum)
        io->timeout = time;
    return -EAGAIN;
}

static ssize_t slave_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct pty *pty = file->data;
    if (pty->hung_up)
        return 0;
    int err = jobs_check(caller, pty, SIGTTIN);
    if (err || !io->left)
        return err;
    int ready = await_input(pty, io);
    if (ready <= 0)
        return ready;

    loop_disarm(&pty->gap);
    pty->gap_input = 0;
    pty->inode.accessed = inode_now();
    ssize_t moved = discipline_read_input(&pty->discipline, io);
    pty_notify(pty);
    return moved;
}

static ssize_t discard(struct io *io)
{
    size_t size = io->left;
    io_skip(io, size);
    return (ssize_t)size;
}

static ssize_t slave_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct pty *pty = file->data;
    if (pty->hung_up)
        return pty->belongs_to_step ? discard(io) : -EIO;
    int err = pty->discipline.settings.c_lflag & TOSTOP && !io->done ? jobs_check(caller, pty, SIGTTOU) : 0;
    if (err || !io->left)
        return err;
    pty->inode.modified = inode_now();
    ssize_t moved = discipline_write_output(&pty->discipline, io);
    pty_notify(pty);
    return moved;
}

static uint32_t slave_poll(struct caller *caller, struct file *file)
{
    const struct pty *pty = file->data;
    const struct discipline *discipline = &pty->discipline;
    if (pty->hung_up)
        return EVENTS_READABLE | EVENTS_WRITABLE | (pty->belongs_to_step ? 0 : EPOLLERR | EPOLLHUP);
    const struct termios2 *settings = &discipline->settings;
    size_t minimum = settings->c_cc[VTIME] || settings->c_lflag & ICANON ? 1 : settings->c_cc[VMIN];
    return (discipline_has_input(discipline, minimum) ? EVENTS_READABLE : 0) |
           (discipline_accepts_output(discipline) ? EVENTS_WRITABLE : 0);
}

static long slave_ioctl(struct caller *caller, struct file *file, unsigned number, guest_address argument)
{
    const struct pty *pty = file->data;
    if (pty->hung_up)
        return number == TIOCSPGRP ? -ENOTTY : -EIO;
    return request_dispatch(caller, file, false, number, argument);
}

static void slave_release(struct file *file)
{
    struct pty *pty = file->data;
    pty->slave_closed = !--pty->slave_files;
    if (pty->slave_closed)
        wait_queue_wake(&pty->master_queue, EVENTS_READABLE | EPOLLHUP);
    inode_put(&pty->inode);
}

static const struct file_ops slave_ops = {
    .read = slave_read,
    .write = slave_write,
    .poll = slave_poll,
    .ioctl = slave_ioctl,
    .release = slave_release,
};

int slave_open(struct caller *caller, struct pty *pty, struct file *file)
{
    if (pty->locked || pty->hung_up)
        return -EIO;
    if (pty->exclusive && !creds_capable(&caller->creds, CAP_SYS_ADMIN))
        return -EBUSY;
    inode_get(&pty->inode);
    pty->slave_files++;
    pty->slave_closed = false;
    file->ops = &slave_ops;
    file->data = pty;
    file->queue = &pty->slave_queue;
    return 0;
}
