/* The file that opening ptmx gives. */
#include <errno.h>

#include "sentry/fs/tty/requests.h"
#include "sentry/kernel/descriptors.h"

/* In packet mode a read gives either a status byte, or data after a zero. */
static ssize_t read_packet(struct discipline *discipline, struct io *io)
{
    uint8_t status = discipline->packet_status;
    int err = io_put_all(io, &status, 1);
    if (err)
        return err;
    discipline->packet_status = 0;
    ssize_t moved = status ? 0 : discipline_read_output(discipline, io);
    return 1 + MAX(moved, 0);
}

static bool is_readable(const struct pty *pty)
{
    return pty->discipline.packet_status || discipline_output_size(&pty->discipline);
}

static ssize_t master_read(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct pty *pty = file->data;
    struct discipline *discipline = &pty->discipline;
    if (!io->left)
        return 0;
    if (!is_readable(pty))
        return pty->slave_closed ? -EIO : -EAGAIN;
    ssize_t moved =
        discipline->packet_mode ? read_packet(discipline, io) : discipline_read_output(discipline, io);
    pty_notify(pty);
    return moved;
}

static bool is_writable(const struct pty *pty)
{
    return !pty->typing_suspended && discipline_accepts_input(&pty->discipline);
}

static ssize_t master_write(struct caller *caller, struct file *file, struct io *io, off_t offset)
{
    struct pty *pty = file->data;
    if (!io->left)
        return 0;
    ssize_t moved = is_writable(pty) ? discipline_write_input(&pty->discipline, io) : -EAGAIN;
    pty_notify(pty);
    return moved;
}

static uint32_t master_poll(struct caller *caller, struct file *file)
{
    const struct pty *pty = file->data;
    return (is_readable(pty) ? EVENTS_READABLE : 0) | (pty->discipline.packet_status ? EPOLLPRI : 0) |
           (is_writable(pty) ? EVENTS_WRITABLE : 0) | (pty->slave_closed ? EPOLLHUP : 0);
}

static long master_ioctl(struct caller *caller, struct file *file, unsigned number, guest_address argument)
{
    return request_dispatch(caller, file, true, number, argument);
}

static void master_describe(struct file *file, struct buffer *out)
{
    const struct pty *pty = file->data;
    buffer_printf(out, "tty-index:\t%u\n", pty->number);
}

static void master_release(struct file *file)
{
    pty_close_master(file->data);
}

static const struct file_ops master_ops = {
    .read = master_read,
    .write = master_write,
    .poll = master_poll,
    .ioctl = master_ioctl,
    .describe = master_describe,
    .release = master_release,
};

int master_open(struct caller *caller, struct file *file)
{
    AUTO_PATH struct path directory = {0};
    struct pty *pty;
    int err = devpts_find(caller, &file->path, &directory);
    if (!err)
        err = devpts_add_pty(caller, &directory, &pty);
    if (err)
        return err;
    file->ops = &master_ops;
    file->data = pty;
    file->queue = &pty->master_queue;
    return 0;
}

static long get_number(const struct request *request)
{
    return request_put_int(request, (int)request->pty->number);
}

static long set_flag(const struct request *request, bool *flag)
{
    int value;
    int err = request_get(request, &value, sizeof(value));
    if (!err)
        *flag = value;
    return err;
}

static long set_lock(const struct request *request)
{
    return set_flag(request, &request->pty->locked);
}

static long get_lock(const struct request *request)
{
    return request_put_int(request, request->pty->locked);
}

static long set_packet_mode(const struct request *request)
{
    struct discipline *discipline = &request->pty->discipline;
    long err = set_flag(request, &discipline->packet_mode);
    if (!discipline->packet_mode)
        discipline->packet_status = 0;
    return err;
}

static long get_packet_mode(const struct request *request)
{
    return request_put_int(request, request->pty->discipline.packet_mode);
}

static long open_peer(const struct request *request)
{
    struct task *task = task_of(request->caller);
    int flags = (int)request->argument;
    AUTO_FILE struct file *slave = NULL;
    int err = task_reserve_fd(task, 0);
    if (err >= 0)
        err = devpts_open_slave(request->caller, request->pty,
                                flags & (O_ACCMODE | O_NOCTTY | O_NONBLOCK | O_APPEND), &slave);
    return err ? err : task_install(task, slave, flags & O_CLOEXEC);
}

static long send_signal(const struct request *request)
{
    int signal = (int)request->argument;
    if (signal != SIGINT && signal != SIGQUIT && signal != SIGTSTP)
        return -EINVAL;
    jobs_signal_foreground(request->pty, signal);
    return 0;
}

const struct request_handler master_requests[] = {
    {TIOCGPTN, get_number},      {TIOCSPTLCK, set_lock},   {TIOCGPTLCK, get_lock}, {TIOCPKT, set_packet_mode},
    {TIOCGPKT, get_packet_mode}, {TIOCGPTPEER, open_peer}, {TIOCSIG, send_signal}, {0},
};
