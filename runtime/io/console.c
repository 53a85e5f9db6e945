#include "runtime/io/console.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "base/unix_socket.h"
#include "protocol/output_drain.h"
#include "runtime/io/raw_mode.h"

#define END_OF_FILE_KEY '\004'

/*
 * One direction. Standard input is shared with other programs and so cannot be made non-blocking:
 * each read or write waits for the loop to say that it can go ahead, and is no larger than a pipe then takes.
 */
struct copy {
    struct console_relay *relay;
    struct loop_watch from, to;
    struct loop_job retry; /* stands in for the watch of a file that epoll refuses, which is always ready */
    char bytes[PIPE_BUF];
    size_t size;
    bool ended; /* nothing more will be read */
};

struct console_relay {
    struct console *console;
    struct copy input, output; /* the input writes to a duplicate of the master, to have its own watch */
    bool in_line;              /* the last byte of input did not end a line */
    struct raw_mode user;
};

/* A terminal would swallow a redirection of any stream, and a job in the background must leave it alone. */
bool console_is_interactive(void)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO) || !isatty(STDERR_FILENO))
        return false;
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return foreground < 0 || foreground == getpgrp();
}

static bool read_user_size(struct winsize *size)
{
    return !ioctl(STDIN_FILENO, TIOCGWINSZ, size) || !ioctl(STDOUT_FILENO, TIOCGWINSZ, size);
}

static int make_raw(int terminal)
{
    struct termios settings;
    if (tcgetattr(terminal, &settings))
        return -1;
    cfmakeraw(&settings);
    return tcsetattr(terminal, TCSANOW, &settings);
}

int console_open(struct console *console, const struct oci_process *process, bool for_user,
                 struct error *error)
{
    struct winsize size = {0};
    if (!for_user || !read_user_size(&size) || !size.ws_row)
        size = (struct winsize){.ws_row = process->console_height, .ws_col = process->console_width};

    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK;
    AUTO_CLOSE int master = posix_openpt(flags);
    AUTO_CLOSE int slave = master < 0 || unlockpt(master) ? -1 : ioctl(master, TIOCGPTPEER, flags);
    if (slave < 0 || make_raw(slave) || ioctl(master, TIOCSWINSZ, &size))
        return error_system(error, errno, "process.terminal: cannot make a pty through /dev/ptmx");
    *console = (struct console){.master = fd_take(&master), .slave = fd_take(&slave), .output = -1};
    return 0;
}

int console_hand_over(struct console *console, const char *path, struct error *error)
{
    static const char name[] = "/dev/ptmx";
    AUTO_CLOSE int engine = unix_socket_connect(AT_FDCWD, path, SOCK_STREAM);
    if (engine == -EPROTOTYPE)
        engine = unix_socket_connect(AT_FDCWD, path, SOCK_SEQPACKET);
    int err = engine < 0 ? engine : (int)errno_result(fcntl(console->master, F_SETFL, 0));
    if (!err)
        err = fd_send(engine, name, strlen(name), console->master);
    fd_close(&console->master);
    return err ? error_system(error, -err, "--console-socket: %s", path) : 0;
}

void console_resize(struct console *console)
{
    struct winsize size;
    if (console->master >= 0 && read_user_size(&size))
        ioctl(console->master, TIOCSWINSZ, &size);
}

static void copy_stop(struct copy *copy)
{
    loop_remove(&copy->from);
    loop_remove(&copy->to);
    loop_cancel(&copy->retry);
    copy->ended = true;
}

/* With its master closed, the guest's terminal hangs up as the user's has. */
static void hang_up(struct console_relay *relay)
{
    if (relay->console->master < 0)
        return;
    copy_stop(&relay->input);
    copy_stop(&relay->output);
    fd_close(&relay->input.to.fd);
    fd_close(&relay->console->master);
}

static void copy_wait(struct copy *copy)
{
    if (!copy->size && copy->ended)
        return;
    if (copy->size ? loop_add(&copy->to, EPOLLOUT | EPOLLONESHOT)
                   : loop_add(&copy->from, EPOLLIN | EPOLLONESHOT))
        loop_defer(&copy->retry);
}

/* These two return false once their end is closed or broken. */
static bool copy_read(struct copy *copy)
{
    ssize_t size = read(copy->from.fd, copy->bytes, sizeof(copy->bytes));
    copy->size = (size_t)MAX(size, 0);
    return size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR));
}

static bool copy_write(struct copy *copy)
{
    ssize_t size = write(copy->to.fd, copy->bytes, copy->size);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR;
    copy->size -= (size_t)size;
    memmove(copy->bytes, copy->bytes + size, copy->size);
    return true;
}

/* A first end-of-file key only completes an unfinished line. */
static void end_piped_input(struct console_relay *relay)
{
    relay->input.size = relay->in_line ? 2 : 1;
    memset(relay->input.bytes, END_OF_FILE_KEY, relay->input.size);
}

static void copy_step(struct copy *copy)
{
    struct console_relay *relay = copy->relay;
    bool is_input = copy == &relay->input, user_is_gone = false;
    if (copy->size) {
        if (!copy_write(copy)) {
            copy->size = 0;
            copy->ended = true;
            user_is_gone = !is_input;
        }
    } else if (copy_read(copy)) {
        if (is_input && copy->size)
            relay->in_line = copy->bytes[copy->size - 1] != '\n';
    } else {
        copy->ended = true;
        user_is_gone = is_input && relay->user.active;
        if (is_input)
            end_piped_input(relay);
    }
    if (user_is_gone)
        hang_up(relay);
    else
        copy_wait(copy);
}

static void source_ready(struct loop_watch *watch, uint32_t events)
{
    copy_step(container_of(watch, struct copy, from));
}

static void destination_ready(struct loop_watch *watch, uint32_t events)
{
    struct copy *copy = container_of(watch, struct copy, to);
    /* A master whose slave is closed is always ready and may still take nothing. */
    if (events & EPOLLHUP && copy == &copy->relay->input)
        copy_stop(copy);
    else
        copy_step(copy);
}

static void retry(struct loop_job *job)
{
    copy_step(container_of(job, struct copy, retry));
}

static void copy_start(struct console_relay *relay, struct copy *copy, int from, int to)
{
    *copy = (struct copy){relay, {from, source_ready}, {to, destination_ready}, .retry.run = retry};
    copy_wait(copy);
}

int console_attach(struct console *console, struct error *error)
{
    AUTO_CLOSE int duplicate = fcntl(console->master, F_DUPFD_CLOEXEC, 0);
    AUTO_FREE struct console_relay *relay = duplicate < 0 ? NULL : memory_alloc(sizeof(*relay));
    if (!relay)
        return error_system(error, duplicate < 0 ? errno : ENOMEM, "process.terminal: cannot attach");
    int err = raw_mode_enter(&relay->user);
    if (err)
        return error_system(error, -err, "process.terminal: cannot put standard input in raw mode");
    relay->console = console;
    copy_start(relay, &relay->input, STDIN_FILENO, fd_take(&duplicate));
    copy_start(relay, &relay->output, console->master, console->output);
    console->relay = relay;
    relay = NULL;
    return 0;
}

/* What the master holds now is all that there is. A write that fails shows in the stream behind `output`. */
void console_drain(struct console *console, int64_t *deadline)
{
    if (console->relay) {
        struct copy *output = &console->relay->output;
        while (console->master >= 0 && (output->size || (copy_read(output) && output->size)) &&
               !drain_write(console->output, output->bytes, output->size, deadline))
            output->size = 0;
        hang_up(console->relay);
    }
    fd_close(&console->output);
}

void console_close(struct console *console)
{
    struct console_relay *relay = console->relay;
    if (relay) {
        hang_up(relay);
        raw_mode_leave(&relay->user);
        memory_free(relay);
    }
    fd_close(&console->master);
    fd_close(&console->slave);
    fd_close(&console->output);
    console->relay = NULL;
}
