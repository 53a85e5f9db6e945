#include "broker/net/unix_sockets.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"

/* Makes a socket, and binds or connects it to a path relative to `directory`: there is no connectat(). */
static int open_at(int directory, const struct sockaddr_un *address, int type, bool binds)
{
    if (type != SOCK_STREAM && type != SOCK_SEQPACKET)
        return -EINVAL;
    AUTO_CLOSE int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || fchdir(directory))
        return -errno;
    int err =
        (int)errno_result((binds ? bind : connect)(fd, (const struct sockaddr *)address, sizeof(*address)));
    if (chdir("/"))
        return -errno;
    return err ? err : fd_take(&fd);
}

static bool has_guest_name(int fd, bool of_peer)
{
    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address);
    return !(of_peer ? getpeername : getsockname)(fd, (struct sockaddr *)&address, &size) &&
           address.sun_family == AF_UNIX &&
           !strncmp(address.sun_path, GUEST_SOCKET_PREFIX, strlen(GUEST_SOCKET_PREFIX));
}

/* Sandboxes that can both write to a directory can talk through it anyway. So can the members of a pod. */
static bool may_be_guests(const struct network_settings *settings, int file, const struct stat *status)
{
    struct statfs mount;
    return guest_socket_is_marked(status->st_mtim) &&
           (settings->in_pod || (!fstatfs(file, &mount) && !(mount.f_flags & ST_RDONLY)));
}

int unix_sockets_connect(const struct network_settings *settings, int type, int file)
{
    struct stat status;
    if (fstat(file, &status) || !S_ISSOCK(status.st_mode))
        return -EINVAL;
    if (!settings->host_sockets && !may_be_guests(settings, file, &status))
        return -ECONNREFUSED;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), "%d", file);
    AUTO_CLOSE int fd = open_at(settings->fd_directory, &address, type, false);
    return fd < 0 || settings->host_sockets || has_guest_name(fd, true) ? fd_take(&fd) : -ECONNREFUSED;
}

int unix_sockets_bind(const struct network_request *request, int directory)
{
    if (!memchr(request->name, '\0', sizeof(request->name)) || strchr(request->name, '/'))
        return -EINVAL;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof(address.sun_path), GUEST_SOCKET_PREFIX "%s", request->name);
    return open_at(directory, &address, request->type, true);
}

int unix_sockets_listen(int socket, int backlog)
{
    return has_guest_name(socket, false) ? (int)errno_result(listen(socket, backlog)) : -EINVAL;
}
