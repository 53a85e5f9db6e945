/* reach NAME: takes more and more of one thing, and prints the errno that stops it and how many it got. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MOST_STEPS 1000000
#define MIB (1 << 20)

static char block[64 * 1024];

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

/* Until it would block. */
static int fill(int fd)
{
    while (write(fd, block, sizeof(block)) > 0)
        continue;
    return errno == EAGAIN ? 0 : -1;
}

/* Each of these takes one more, or returns -1. */

static int descriptors(int step)
{
    return dup(0);
}

static int open_files(int step)
{
    return timerfd_create(CLOCK_MONOTONIC, 0);
}

static int host_files(int step)
{
    return open("/bin/busybox", O_RDONLY);
}

static int inodes(int step)
{
    return mknod(name_of(step), S_IFREG | 0600, 0);
}

static int sparse_files(int step)
{
    int fd = open_numbered(step);
    return fd < 0 || pwrite(fd, "", 1, MIB) < 0 ? -1 : close(fd);
}

static int file_bytes(int step)
{
    static int fd;
    fd = step ? fd : open_numbered(0);
    return (int)write(fd, block, sizeof(block));
}

static int path_depth(int step)
{
    return mkdir("d", 0700) ? -1 : chdir("d");
}

static int symlinks(int step)
{
    if (!step)
        close(open_numbered(0));
    return symlink(name_of(step), name_of(step + 1)) ? -1 : access(name_of(step + 1), F_OK);
}

static int attributes(int step)
{
    return setxattr(".", name_of(step), "", 0, 0);
}

static int locks(int step)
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

static int inotify_instances(int step)
{
    return inotify_init();
}

static int watches(int step)
{
    static int fd;
    if (step < 1024)
        inodes(step);
    fd = step % 1024 ? fd : inotify_init();
    return inotify_add_watch(fd, name_of(step % 1024), IN_MODIFY);
}

static int inotify_events(int step)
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
    errno = EOVERFLOW;
    return event.mask & IN_Q_OVERFLOW ? -1 : 0;
}

static int timers(int step)
{
    int id;
    return (int)syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &id);
}

static int epoll_nesting(int step)
{
    static int inner;
    int outer = epoll_create1(0);
    int result = step ? epoll_ctl(outer, EPOLL_CTL_ADD, inner, &(struct epoll_event){.events = EPOLLIN}) : 0;
    inner = outer;
    return result;
}

static int epoll_entries(int step)
{
    static int set, targets[512];
    if (step < 512)
        targets[step] = eventfd(0, 0);
    set = step % 512 ? set : epoll_create1(0);
    return set < 0
               ? -1
               : epoll_ctl(set, EPOLL_CTL_ADD, targets[step % 512], &(struct epoll_event){.events = EPOLLIN});
}

static int pipe_size(int step)
{
    int ends[2];
    return pipe(ends) ? -1 : fcntl(ends[0], F_SETPIPE_SZ, (step + 1) * MIB);
}

static int pipe_buffers(int step)
{
    int ends[2];
    return pipe2(ends, O_NONBLOCK) ? -1 : fill(ends[1]);
}

static int unix_buffers(int step)
{
    int ends[2];
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) ? -1 : fill(ends[1]);
}

static int tcp_buffers(int step)
{
    struct sockaddr_in place = {
        .sin_family = AF_INET, .sin_port = htons(80), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr *address = (void *)&place;
    if (!step) {
        int listener = socket(AF_INET, SOCK_STREAM, 0);
        if (bind(listener, address, sizeof(place)) || listen(listener, 4096))
            return -1;
    }
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    return fd < 0 || connect(fd, address, sizeof(place)) || fcntl(fd, F_SETFL, O_NONBLOCK) ? -1 : fill(fd);
}

/* A step is 128 of them. */
static int descriptors_in_flight(int step)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(128 * sizeof(int))] = {0};
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof(control)};
    *CMSG_FIRSTHDR(&message) = (struct cmsghdr){sizeof(control), SOL_SOCKET, SCM_RIGHTS};
    int ends[2];
    return socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) ? -1 : (int)sendmsg(ends[0], &message, 0);
}

static int memfds(int step)
{
    return memfd_create("", 0);
}

static int memfd_bytes(int step)
{
    static int fd;
    fd = step ? fd : memfds(0);
    return (int)write(fd, block, sizeof(block));
}

static int segments(int step)
{
    return shmget(IPC_PRIVATE, 1, 0600);
}

static int segment_bytes(int step)
{
    int id = shmget(IPC_PRIVATE, MIB, 0600);
    char *bytes = id < 0 ? MAP_FAILED : shmat(id, NULL, 0);
    return bytes == MAP_FAILED ? -1 : shmdt(memset(bytes, 1, MIB));
}

static int semaphore_sets(int step)
{
    return semget(IPC_PRIVATE, 1, 0600);
}

static int semaphores(int step)
{
    return semget(IPC_PRIVATE, 32000, 0600);
}

static int terminals(int step)
{
    return posix_openpt(O_RDWR | O_NOCTTY);
}

/* Zombies count too. */
static int tasks(int step)
{
    pid_t child = fork();
    if (!child)
        _exit(0);
    return child;
}

static int count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; fgets(line, sizeof(line), maps);)
        count += strstr(line, " rw-s ") != NULL;
    fclose(maps);
    return count;
}

/* A busy process shows its slot as a shared mapping. One that gets none is served all the same,
 * and ENOSPC stands for that. */
static int slots(int step)
{
    int ends[2];
    char byte = 0;
    if (pipe(ends))
        return -1;
    if (!fork()) {
        int zeroes = open("/dev/zero", O_RDONLY);
        for (int i = 0; i < 20000 && !byte; i++) {
            if (read(zeroes, &byte, 1) != 1)
                _exit(1);
            byte = (char)(i % 256 == 255 && count_shared_mappings());
        }
        _exit(write(ends[1], &byte, 1) != 1 || pause());
    }
    close(ends[1]);
    errno = read(ends[0], &byte, 1) == 1 ? ENOSPC : EIO;
    return byte ? 0 : -1;
}

#define KIND(name) \
    { \
#name, name \
    }
static const struct {
    const char *name;
    int (*take)(int step);
} kinds[] = {
    KIND(descriptors),
    KIND(open_files),
    KIND(host_files),
    KIND(inodes),
    KIND(sparse_files),
    KIND(file_bytes),
    KIND(path_depth),
    KIND(symlinks),
    KIND(attributes),
    KIND(locks),
    KIND(inotify_instances),
    KIND(watches),
    KIND(inotify_events),
    KIND(timers),
    KIND(epoll_nesting),
    KIND(epoll_entries),
    KIND(pipe_size),
    KIND(pipe_buffers),
    KIND(unix_buffers),
    KIND(tcp_buffers),
    KIND(descriptors_in_flight),
    KIND(memfds),
    KIND(memfd_bytes),
    KIND(segments),
    KIND(segment_bytes),
    KIND(semaphore_sets),
    KIND(semaphores),
    KIND(terminals),
    KIND(tasks),
    KIND(slots),
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < sizeof(kinds) / sizeof(*kinds); i++) {
        if (strcmp(argv[1], kinds[i].name) != 0)
            continue;
        int step = 0;
        while (step < MOST_STEPS && kinds[i].take(step) >= 0)
            step++;
        printf("%s %d\n", step < MOST_STEPS ? strerrorname_np(errno) : "unbounded", step);
        return 0;
    }
    return 2;
}
