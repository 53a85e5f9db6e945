#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

long errno_result(long result)
{
    return result == -1 ? -errno : result;
}

int fd_result(int fd)
{
    return fd >= 0 ? fd : errno == EMFILE ? -ENFILE : -errno;
}

int fd_write_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));
        if (written < 0)
            return -errno;
        done += (size_t)written;
    }
    return 0;
}

ssize_t fd_read_text(int directory, const char *path, char *text, size_t size)
{
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, text, size - 1));
    if (length < 0)
        return -errno;
    text[length] = '\0';
    return length;
}

int fd_write_text(int directory, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
}

static int compare_descriptors(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

int fd_close_others(int *keep, size_t count)
{
    qsort(keep, count, sizeof(*keep), compare_descriptors);
    int next = 0;
    for (size_t i = 0; i < count; i++) {
        if (keep[i] > next && close_range((unsigned)next, (unsigned)keep[i] - 1, 0))
            return -errno;
        next = MAX(next, keep[i] + 1);
    }
    return (int)errno_result(close_range((unsigned)next, ~0U, 0));
}

int fd_send(int socket, const void *data, size_t size, int fd)
{
    union one_descriptor control = {0};
    struct iovec payload = {(void *)data, size};
    struct msghdr message = {.msg_iov = &payload, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = &control;
        message.msg_controllen = sizeof(control);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(sizeof(fd));
        memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t fd_receive(int socket, void *data, size_t size, int *fd)
{
    union one_descriptor control = {0};
    struct iovec payload = {data, size};
    struct msghdr message = {.msg_iov = &payload, .msg_iovlen = 1};
    if (fd) {
        *fd = -1;
        message.msg_control = &control;
        /* Without the padding, so that the kernel installs one descriptor at most. */
        message.msg_controllen = CMSG_LEN(sizeof(int));
    }
    ssize_t length = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (length < 0)
        return -errno;

    AUTO_CLOSE int received = -1;
    if (control.header.cmsg_type == SCM_RIGHTS && control.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&received, CMSG_DATA(&control.header), sizeof(received));
    if (message.msg_flags & MSG_TRUNC)
        return -EMSGSIZE;
    if (fd)
        *fd = fd_take(&received);
    return length;
}
