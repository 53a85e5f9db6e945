/* A console's master side: a bridge to a raw terminal of the host, so all processing happens here. */
#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/fs/tty/pty.h"
#include "sentry/kernel/step.h"

struct console {
    struct list link;
    struct pty *pty; /* NULL after a hang-up */
    struct loop_watch host;
    bool host_readable, host_writable; /* from an edge until EAGAIN */
    struct waiter waiter;
    struct loop_job pump;
    struct step *step; /* whose terminal it is, or NULL */

    bool closing;
    size_t owed; /* output queued before the close began; later writers cannot delay the close */
    struct loop_job *closed;
};

struct host_io {
    struct io io;
    struct console *console;
};

static struct list consoles = LIST_INIT(consoles);
static struct console *system_console;

struct pty *console_pty(void)
{
    return system_console ? system_console->pty : NULL;
}

static void hang_up(struct console *console)
{
    struct pty *pty = console->pty;
    if (!pty)
        return;
    console->pty = NULL;
    loop_remove(&console->host);
    fd_close(&console->host.fd);
    waiter_remove(&console->waiter);
    pty_close_master(pty);
}

static void destroy(struct console *console)
{
    hang_up(console);
    loop_cancel(&console->pump);
    list_remove(&console->link);
    if (console->closed)
        loop_defer(console->closed);
    step_put(console->step);
    memory_free(console);
}

/* The host terminal as the caller's side of a transfer. Its end of file is a hang-up. */
static ssize_t move_host(struct io *io, enum guest_direction direction, struct iovec local)
{
    struct console *console = container_of(io, struct host_io, io)->console;
    bool writing = direction == TO_GUEST;
    ssize_t moved = writing
                        ? step_write_output(console->step, console->host.fd, local.iov_base, local.iov_len)
                        : errno_result(read(console->host.fd, local.iov_base, local.iov_len));
    if (moved == -EAGAIN)
        *(writing ? &console->host_writable : &console->host_readable) = false;
    return moved ? moved : -EIO;
}

static bool can_write_host(const struct console *console)
{
    return console->host_writable && !tty_console_drained(console);
}

static bool can_read_host(const struct console *console)
{
    return console->host_readable && discipline_accepts_input(&console->pty->discipline);
}

static void transfer(struct console *console)
{
    struct discipline *discipline = &console->pty->discipline;
    struct host_io from_host = {{.move = move_host, .left = DISCIPLINE_CELLS}, console};
    struct host_io to_host = {{.move = move_host, .left = DISCIPLINE_QUEUE_BYTES}, console};
    ssize_t typed = can_read_host(console) ? discipline_write_input(discipline, &from_host.io) : 0;
    ssize_t shown = can_write_host(console) ? discipline_read_output(discipline, &to_host.io) : 0;
    /* Without memory the input stays on the host until the next key. */
    if (typed == -ENOMEM)
        console->host_readable = false;
    console->owed -= MIN(console->owed, (size_t)MAX(shown, 0));
    pty_notify(console->pty);
    if (typed == -EIO || (shown < 0 && shown != -EAGAIN && shown != -EINTR))
        hang_up(console);
    else if (can_read_host(console) || can_write_host(console))
        loop_defer(&console->pump);
}

static void pump(struct loop_job *job)
{
    struct console *console = container_of(job, struct console, pump);
    if (console->pty)
        transfer(console);
    if (console->closing && (!console->owed || tty_console_drained(console)))
        destroy(console);
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    struct console *console = container_of(watch, struct console, host);
    if (events & (EPOLLHUP | EPOLLERR))
        hang_up(console);
    console->host_readable = events & EPOLLIN;
    console->host_writable = events & EPOLLOUT;
    loop_defer(&console->pump);
}

static void pty_changed(struct waiter *waiter, uint32_t events)
{
    loop_defer(&container_of(waiter, struct console, waiter)->pump);
}

static void take_size(struct console *console)
{
    struct winsize size;
    if (console->pty && !ioctl(console->host.fd, TIOCGWINSZ, &size))
        pty_resize(console->pty, size);
}

int tty_console_attach(struct task *task, const struct path *devpts, int host_terminal, struct console **out,
                       struct file **slave)
{
    AUTO_CLOSE int own = fcntl(host_terminal, F_DUPFD_CLOEXEC, 0);
    if (own < 0)
        return -errno;
    struct console *console = memory_alloc(sizeof(*console));
    int err = console ? devpts_add_pty(&task->caller, devpts, &console->pty) : -ENOMEM;
    if (err) {
        memory_free(console);
        return err;
    }
    list_append(&consoles, &console->link);
    console->pty->locked = false;
    console->step = step_get(task->process->step);
    console->pty->belongs_to_step = console->step;
    console->host = (struct loop_watch){fd_take(&own), host_ready};
    console->host_writable = true;
    console->pump.run = pump;
    console->waiter = (struct waiter){.events = EVENTS_ALL, .wake = pty_changed};
    wait_queue_add(&console->pty->master_queue, &console->waiter);
    take_size(console);

    err = loop_add(&console->host, EPOLLIN | EPOLLOUT | EPOLLET);
    if (!err)
        err = devpts_open_slave(&task->caller, console->pty, O_RDWR | O_NOCTTY, slave);
    if (err) {
        destroy(console);
        return err;
    }
    jobs_acquire(console->pty, task->process);
    *out = console;
    return 0;
}

void tty_console_set_system(struct console *console)
{
    system_console = console;
}

void tty_consoles_resized(void)
{
    list_for_each (console, &consoles, struct console, link)
        take_size(console);
}

bool tty_console_drained(const struct console *console)
{
    return !console || !console->pty || !discipline_output_size(&console->pty->discipline);
}

void tty_console_close(struct console *console, struct loop_job *closed)
{
    console->closing = true;
    console->owed = console->pty ? discipline_output_size(&console->pty->discipline) : 0;
    console->closed = closed;
    loop_defer(&console->pump);
}

void tty_console_abandon(struct console *console)
{
    console->owed = 0;
    loop_defer(&console->pump);
}
