/* The console's master side: a bridge to a raw terminal of the host, so all processing happens here. */
#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/fs/tty/pty.h"

static struct {
    struct pty *pty; /* NULL before it is attached and after a hang-up */
    struct loop_watch host;
    bool host_readable, host_writable; /* from an edge until EAGAIN */
    struct waiter waiter;
    struct loop_job pump;
} console;

struct pty *console_pty(void)
{
    return console.pty;
}

static void hang_up(void)
{
    struct pty *pty = console.pty;
    console.pty = NULL;
    loop_remove(&console.host);
    loop_cancel(&console.pump);
    waiter_remove(&console.waiter);
    pty_close_master(pty);
}

/* The host terminal as the caller's side of a transfer. Its end of file is a hang-up. */
static ssize_t move_host(struct io *io, enum guest_direction direction, struct iovec local)
{
    bool writing = direction == TO_GUEST;
    ssize_t moved = errno_result(writing ? write(console.host.fd, local.iov_base, local.iov_len)
                                         : read(console.host.fd, local.iov_base, local.iov_len));
    if (moved == -EAGAIN)
        *(writing ? &console.host_writable : &console.host_readable) = false;
    return moved ? moved : -EIO;
}

static bool can_write_host(void)
{
    return console.host_writable && discipline_output_size(&console.pty->discipline);
}

static bool can_read_host(void)
{
    return console.host_readable && discipline_accepts_input(&console.pty->discipline);
}

static void pump(struct loop_job *job)
{
    struct discipline *discipline = &console.pty->discipline;
    struct io from_host = {.move = move_host, .left = DISCIPLINE_CELLS};
    struct io to_host = {.move = move_host, .left = DISCIPLINE_QUEUE_BYTES};
    ssize_t typed = can_read_host() ? discipline_write_input(discipline, &from_host) : 0;
    ssize_t shown = can_write_host() ? discipline_read_output(discipline, &to_host) : 0;
    /* Without memory the input stays on the host until the next key. */
    if (typed == -ENOMEM)
        console.host_readable = false;
    pty_announce(console.pty);
    if (typed == -EIO || (shown < 0 && shown != -EAGAIN && shown != -EINTR))
        hang_up();
    else if (can_read_host() || can_write_host())
        loop_defer(job);
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    if (events & (EPOLLHUP | EPOLLERR)) {
        hang_up();
        return;
    }
    console.host_readable = events & EPOLLIN;
    console.host_writable = events & EPOLLOUT;
    loop_defer(&console.pump);
}

static void pty_changed(struct waiter *waiter, uint32_t events)
{
    loop_defer(&console.pump);
}

int tty_console_attach(struct task *task, const struct path *devpts, int host_terminal, struct file **slave)
{
    if (console.pty)
        return -EBUSY;
    int err = devpts_add_pty(&task->caller, devpts, &console.pty);
    if (err)
        return err;
    console.pty->locked = false;
    console.host = (struct loop_watch){host_terminal, host_ready};
    console.host_writable = true;
    console.pump.run = pump;
    console.waiter = (struct waiter){.events = EVENTS_ALL, .wake = pty_changed};
    wait_queue_add(&console.pty->master_queue, &console.waiter);
    tty_console_resized();

    err = loop_add(&console.host, EPOLLIN | EPOLLOUT | EPOLLET);
    if (!err)
        err = devpts_open_slave(&task->caller, console.pty, O_RDWR | O_NOCTTY, slave);
    if (err)
        hang_up();
    else
        jobs_acquire(console.pty, task->process);
    return err;
}

void tty_console_resized(void)
{
    struct winsize size;
    if (console.pty && !ioctl(console.host.fd, TIOCGWINSZ, &size))
        pty_resize(console.pty, size);
}

bool tty_console_drained(void)
{
    return !console.pty || !discipline_output_size(&console.pty->discipline);
}
