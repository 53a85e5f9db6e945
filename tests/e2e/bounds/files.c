/* Descriptors, files, pipes and terminals, and what watches them. */
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/xattr.h>

#include "reach.h"

/* Two results can be in use at once. */
static const char *name_of(int number)
{
    static char names[2][32];
    snprintf(names[number & 1], sizeof(*names), "user.%d", number);
    return names[number & 1];
}

static int open_numbered(int number)
{
    return open(name_of(number), O_RDWR | O_CREAT, 0600);
}

KIND(descriptors)
{
    return dup(0);
}

KIND(open_files)
{
    return timerfd_create(CLOCK_MONOTONIC, 0);
}

KIND(host_files)
{
    return open("/bin/busybox", O_RDONLY);
}

/* A cached descriptor may come free at any time, so each try follows a refusal. */
static int exhaust_host_files(void)
{
    while (host_files(0) >= 0)
        continue;
    return errno == ENFILE ? 0 : -1;
}

/* A walk takes one for each host directory, and /proc one for what only the host knows. */
KIND(walks)
{
    snprintf(block, sizeof(block), "/many/%d/folder", step + 1);
    return exhaust_host_files() ? stop("unexhausted") : access(block, F_OK);
}

KIND(host_views)
{
    int fd = exhaust_host_files() ? stop("unexhausted") : open("/proc/self/maps", O_RDONLY);
    return fd < 0 ? -1 : (int)read(fd, block, 1);
}

KIND(inodes)
{
    return mknod(name_of(step), S_IFREG | 0600, 0);
}

KIND(sparse_files)
{
    int fd = open_numbered(step);
    return fd < 0 || pwrite(fd, "", 1, MIB) < 0 ? -1 : close(fd);
}

KIND(file_bytes)
{
    static int fd;
    fd = step ? fd : open_numbered(0);
    return (int)write(fd, block, sizeof(block));
}

KIND(path_depth)
{
    return mkdir("d", 0700) ? -1 : chdir("d");
}

KIND(symlinks)
{
    if (!step)
        close(open_numbered(0));
    return symlink(name_of(step), name_of(step + 1)) ? -1 : access(name_of(step + 1), F_OK);
}

KIND(attributes)
{
    return setxattr(".", name_of(step), "", 0, 0);
}

KIND(locks)
{
    static int fd;
    fd = step % 256 ? fd : open_numbered(step);
    if (!fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = 2L * step, .l_len = 1}))
        return 0;
    /* The way back has to stay open. */
    if (fcntl(fd - 1, F_SETLK, &(struct flock){.l_type = F_UNLCK, .l_start = 2L * step - 2, .l_len = 1}))
        abort();
    return -1;
}

KIND(inotify_instances)
{
    return inotify_init();
}

KIND(watches)
{
    static int fd;
    if (step < 1024)
        inodes(step);
    fd = step % 1024 ? fd : inotify_init();
    return inotify_add_watch(fd, name_of(step % 1024), IN_MODIFY);
}

KIND(inotify_events)
{
    static int fd;
    if (!step) {
        fd = inotify_init1(IN_NONBLOCK);
        for (int i = 0; i < 2; i++) {
            inodes(i);
            inotify_add_watch(fd, name_of(i), IN_ATTRIB);
        }
        for (int i = 0; i < 17000; i++)
            chmod(name_of(i & 1), 0600);
    }
    struct inotify_event event;
    if (read(fd, &event, sizeof(event)) < 0)
        return -1;
    return event.mask & IN_Q_OVERFLOW ? stop("IN_Q_OVERFLOW") : 0;
}

KIND(epoll_nesting)
{
    static int inner;
    int outer = epoll_create1(0);
    int result = step ? epoll_ctl(outer, EPOLL_CTL_ADD, inner, &(struct epoll_event){.events = EPOLLIN}) : 0;
    inner = outer;
    return result;
}

KIND(epoll_entries)
{
    static int set, targets[512];
    if (step < 512)
        targets[step] = eventfd(0, 0);
    set = step % 512 ? set : epoll_create1(0);
    return set < 0
               ? -1
               : epoll_ctl(set, EPOLL_CTL_ADD, targets[step % 512], &(struct epoll_event){.events = EPOLLIN});
}

KIND(pipe_size)
{
    int ends[2];
    return pipe(ends) ? -1 : fcntl(ends[0], F_SETPIPE_SZ, (step + 1) * MIB);
}

KIND(pipe_buffers)
{
    int ends[2];
    return pipe2(ends, O_NONBLOCK) ? -1 : fill(ends[1]);
}

KIND(memfds)
{
    return memfd_create("", 0);
}

KIND(memfd_bytes)
{
    static int fd;
    fd = step ? fd : memfds(0);
    return (int)write(fd, block, sizeof(block));
}

KIND(terminals)
{
    return posix_openpt(O_RDWR | O_NOCTTY);
}

/* A step is a KiB. */
KIND(terminal_output)
{
    static int slave;
    if (!step) {
        int master = terminals(0);
        slave = unlockpt(master) ? -1 : open(ptsname(master), O_WRONLY | O_NOCTTY | O_NONBLOCK);
    }
    return (int)write(slave, memset(block, 'x', KIB), KIB);
}

/* Each keeps its text for the next read. */
KIND(generated_text)
{
    int fd = open("/proc/self/limits", O_RDONLY);
    return fd < 0 ? -1 : (int)read(fd, block, 1);
}

/* The first file stays mapped, and the lowest in the address space. */
KIND(mapped_names)
{
    int fd = open_numbered(step);
    void *first = (void *)MIB;
    void *page = ftruncate(fd, 1) ? MAP_FAILED : mmap(step ? NULL : first, 1, PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED || (step && munmap(page, 1)) || close(fd))
        return -1;
    if (step % 256)
        return 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps || !fgets(block, sizeof(block), maps) || fclose(maps))
        return -1;
    return strstr(block, name_of(0)) ? 0 : stop("nameless");
}
