#include "policy/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

int input_file_descriptor(const char *path)
{
    if (!strcmp(path, "-") || !strcmp(path, "/dev/stdin"))
        return STDIN_FILENO;
    const char *name = path_within(path, "/dev/fd") ?: path_within(path, "/proc/self/fd");
    if (!name || !name[0] || !name[1] || name[1 + strspn(name + 1, "0123456789")])
        return -1;
    unsigned long number = strtoul(name + 1, NULL, 10);
    return (int)MIN(number, INT_MAX);
}

/* An inherited descriptor may be non-blocking, and its flags are shared with whoever passed it on. */
static int read_to_end(int fd, struct buffer *text)
{
    int err;
    while ((err = buffer_read_fd(text, fd)) == -EAGAIN)
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
    return err;
}

int input_file_read(const char *path, struct buffer *text, struct error *error)
{
    /* Linux cannot open a socket again by its name in /dev/fd, and Node.js gives its children sockets. */
    int inherited = input_file_descriptor(path);
    AUTO_CLOSE int fd =
        inherited < 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : fcntl(inherited, F_DUPFD_CLOEXEC, 0);
    int err = fd < 0 ? -errno : read_to_end(fd, text);
    if (err == -EFBIG)
        return error_set(error, EFBIG, "%s is larger than %d MiB", path, INPUT_FILE_MAX_MIB);
    if (err == -ENXIO)
        return error_set(error, ENXIO, "%s cannot be opened; pass a connected socket as - or /dev/fd/N",
                         path);
    return err ? error_system(error, -err, "%s", path) : 0;
}
