/* The files of guests' Unix sockets in writable binds, and their mark (protocol/guest_socket.h). */
#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "protocol/guest_socket.h"
#include "sentry/fs/host_io.h"
#include "sentry/fs/hostfs/node.h"

/* The socket does not listen yet, so nobody can connect before the file has its mode. */
int hostfs_bind_socket(int dir, const char *name, const struct inode_spec *spec)
{
    int err = spec->binder->bind(spec->binder, dir, name);
    if (err)
        return err == -EADDRINUSE ? -EEXIST : err;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT},
                                     {inode_now().tv_sec, GUEST_SOCKET_MARK_NANOSECONDS}};
    AUTO_CLOSE int fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && !fchmodat(AT_FDCWD, host_name(fd).text, spec->mode & ACCESSPERMS, 0) &&
        !utimensat(fd, "", times, AT_EMPTY_PATH))
        return 0;
    err = -errno;
    unlinkat(dir, name, 0);
    return err;
}

struct timespec hostfs_socket_time(const struct inode *inode, struct timespec wanted)
{
    if (wanted.tv_nsec == UTIME_OMIT ||
        guest_socket_is_marked(wanted) == guest_socket_is_marked(inode->modified))
        return wanted;
    if (guest_socket_is_marked(wanted))
        return (struct timespec){wanted.tv_sec, wanted.tv_nsec - 1};
    return (struct timespec){wanted.tv_nsec == UTIME_NOW ? inode_now().tv_sec : wanted.tv_sec,
                             GUEST_SOCKET_MARK_NANOSECONDS};
}
