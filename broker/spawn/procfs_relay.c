#include "broker/spawn/procfs_relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "broker/spawn/outer_procfs.h"
#include "protocol/host_files.h"

static int procfs = -1, sentry_end = -1;
static struct loop_watch requests = {.fd = -1};

static int open_requested(const struct task_file_request *request)
{
    if (request->file >= HOST_TASK_FILES || request->tid < 0)
        return -EINVAL;
    pid_t pid = fcntl(sentry_end, F_GETOWN);
    pid_t entry = pid > 1 ? outer_procfs_entry(procfs, pid) : 0;
    pid_t thread = entry && request->tid ? outer_procfs_thread(procfs, entry, request->tid) : 0;
    if (!entry || (request->tid && !thread))
        return -ENOENT;
    return task_file_open(procfs, entry, thread, request->file);
}

/* The socket does not block, so a sentry that reads no replies only loses them. */
static void answer(struct loop_watch *watch, uint32_t events)
{
    struct task_file_request request;
    ssize_t size = fd_receive(watch->fd, &request, sizeof(request), NULL);
    if (size == -EAGAIN)
        return;
    if (size != sizeof(request)) {
        shutdown(watch->fd, SHUT_RDWR);
        loop_remove(watch);
        return;
    }
    AUTO_CLOSE int file = open_requested(&request);
    int err = fd_send(watch->fd, &(int){MIN(file, 0)}, sizeof(int), file);
    if (err)
        fd_send(watch->fd, &err, sizeof(err), -1);
}

int procfs_relay_open(void)
{
    int ends[2];
    procfs = outer_procfs_open();
    if (procfs < 0)
        return procfs;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    requests = (struct loop_watch){ends[0], answer};
    sentry_end = ends[1];
    return fcntl(requests.fd, F_SETFL, O_NONBLOCK) ? -errno : sentry_end;
}

void procfs_relay_keep(struct buffer *kept)
{
    buffer_append(kept, (int[]){procfs, sentry_end, requests.fd}, 3 * sizeof(int));
}

void procfs_relay_serve_until(int fd)
{
    struct pollfd waits[] = {{fd, POLLIN, 0}, {requests.fd, POLLIN, 0}};
    while (requests.fd >= 0 && poll(waits, ARRAY_SIZE(waits), -1) > 0 && !waits[0].revents &&
           waits[1].revents == POLLIN)
        answer(&requests, EPOLLIN);
}

int procfs_relay_serve(void)
{
    return requests.fd < 0 ? 0 : loop_add(&requests, EPOLLIN);
}
