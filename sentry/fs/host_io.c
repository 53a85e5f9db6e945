#include "sentry/fs/host_io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"

/* Small enough to stay in the processor's cache between the two copies. */
#define CHUNK_BYTES (128 * KIB)

struct host_name host_name(int fd)
{
    struct host_name name;
    snprintf(name.text, sizeof(name.text), "%d", fd);
    return name;
}

int host_reopen(int fd, int flags)
{
    return fd_result(openat(AT_FDCWD, host_name(fd).text, flags | O_NOCTTY | O_CLOEXEC));
}

ssize_t host_read(int fd, struct io *io, off_t offset)
{
    /* Not shared with host_write(), which io_put() reaches when a file is spliced into another. */
    static char chunk[CHUNK_BYTES];
    ssize_t done = 0;
    while (io->left) {
        size_t wanted = MIN(io->left, sizeof(chunk));
        ssize_t moved = errno_result(pread(fd, chunk, wanted, offset + done));
        if (moved > 0)
            moved = io_put(io, chunk, (size_t)moved);
        if (moved < 0)
            return done ? done : moved;
        done += moved;
        if ((size_t)moved < wanted)
            break;
    }
    return done;
}

ssize_t host_write(int fd, struct io *io, off_t offset, size_t maximum)
{
    static char chunk[CHUNK_BYTES];
    ssize_t done = 0;
    while (io->left && (size_t)done < maximum) {
        ssize_t taken = io_get(io, chunk, MIN(maximum - (size_t)done, sizeof(chunk)));
        if (taken < 0)
            return done ? done : taken;
        struct iovec data = {chunk, (size_t)taken};
        ssize_t written = errno_result(pwritev2(fd, &data, 1, offset + done, io->append ? RWF_APPEND : 0));
        io_rewind(io, (size_t)(taken - MAX(written, 0)));
        if (written < 0)
            return done ? done : written;
        done += written;
        if (written < taken)
            break;
    }
    return done;
}
