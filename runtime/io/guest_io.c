#include "runtime/io/guest_io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"

#define FIRST_PRESERVED 3

static int preserve(struct guest_io *io, size_t index, struct error *error)
{
    int fd = FIRST_PRESERVED + (int)index, flags = fcntl(fd, F_GETFL);
    struct stat status;
    /* What csbx has opened itself closes on exec, and what it has inherited cannot. */
    if (fstat(fd, &status) || fcntl(fd, F_GETFD) & FD_CLOEXEC)
        return error_set(error, EBADF, "--preserve-fds: descriptor %d is not open", fd);
    if (S_ISDIR(status.st_mode) || flags & O_PATH)
        return error_set(error, EISDIR, "--preserve-fds: descriptor %d is not a stream; use a bind mount",
                         fd);
    if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode) && (flags & O_ACCMODE) == O_RDWR)
        return error_set(error, EOPNOTSUPP,
                         "--preserve-fds: descriptor %d is a file, which can be passed for reading or for "
                         "writing but not for both; use a bind mount",
                         fd);
    char name[32];
    snprintf(name, sizeof(name), "descriptor %d", fd);
    io->preserved[index] = streams_add(
        &io->streams, fd, (flags & O_ACCMODE) == O_RDONLY ? STREAM_INPUT : STREAM_OTHER_OUTPUT, name);
    return 0;
}

/* The console's output takes the way of any other, so that base/loop never waits for the user's terminal. */
static int connect_console(struct guest_io *io, struct error *error)
{
    int pipe = streams_add(&io->streams, STDOUT_FILENO, STREAM_CONSOLE, "standard output");
    if (pipe >= 0 && (io->console.output = fcntl(pipe, F_DUPFD_CLOEXEC, 0)) < 0)
        return error_system(error, errno, "process.terminal: cannot attach");
    return 0;
}

int guest_io_open(struct guest_io *io, const struct oci_process *process,
                  const struct guest_io_request *request, struct error *error)
{
    bool wants_socket = process->terminal && request->detached;
    if (wants_socket && !request->console_socket)
        return error_set(error, EINVAL,
                         "cannot allocate tty if csbx will detach without setting console socket");
    if (!wants_socket && request->console_socket)
        return error_set(error, EINVAL, "cannot use console socket if csbx will not detach or allocate tty");

    io->streams.detached = request->detached;
    io->streams.truncate = request->truncate;
    int err = 0;
    for (size_t i = 0; !err && i < request->preserved_count; i++)
        err = preserve(io, i, error);
    if (!err && process->terminal)
        err = console_open(&io->console, process, !request->detached, error);
    if (!err && wants_socket)
        err = console_hand_over(&io->console, request->console_socket, error);
    if (err)
        return err;
    io->given =
        (struct guest_streams){io->console.slave, {-1, -1, -1}, io->preserved, request->preserved_count};
    if (!process->terminal)
        streams_add_standard(&io->streams, (int[]){STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO},
                             io->given.stdio);
    else if (!request->detached)
        err = connect_console(io, error);
    return err ?: streams_result(&io->streams, error);
}

int guest_io_attach(struct guest_io *io, struct error *error)
{
    fd_close(&io->console.slave);
    int err = loop_init();
    if (err)
        return error_system(error, -err, "epoll");
    if (io->console.master >= 0 && console_attach(&io->console, error))
        return -error->code;
    return streams_start(&io->streams, error);
}

struct drain_result guest_io_drain(struct guest_io *io)
{
    console_drain(&io->console, &io->deadline);
    struct drain_result result = streams_drain(&io->streams, &io->deadline);
    /* Only now, or the terminal would process the last of the output a second time. */
    console_close(&io->console);
    return result;
}

void guest_io_close(struct guest_io *io)
{
    fd_close(&io->drain);
    guest_io_drain(io);
    streams_finish(&io->streams, &io->deadline);
}
