/*
 * stub_cache MODE DIRECTORY, where MODE is one of:
 *
 *   used    says which calls on DIRECTORY/file the stub comes to answer by itself
 *   posted  says which changes to DIRECTORY/new, to a pipe and to a connection it comes to post
 *   fill    writes small files until the disk is full, and says how much fitted
 *   write-and-stay
 *           has the stub post the last write to `new`, says so in memory that `mark` backs, and makes no
 *           further call
 *   watch   keeps asking about some files, and for each byte of its input says what it finds
 *   race    until `file` has ROUNDS bytes, checks that it is never shorter than `mark`
 *   follow  checks `file` against the count in `mark`, of which it learns through memory alone
 *   lead    is the host's side of that, and changes `file` through a mapping and through `../link`
 *   close-and-tell-child, close-and-tell-nobody
 *           has the stub close `file`, and makes no further call; a child, if told, then says so
 */
#include <err.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sentry/stub/slot.h"

#define REPEATS 1000
#define ROUNDS 3000
#define TOLD_ROUNDS 300

/* Whether the latest call went through the stub, and no further. */
#define ANSWERED_ALONE(call) (forget_state(), (void)!(call), was_alone())

static volatile struct slot *own_slot(void)
{
    uintptr_t base;
    __asm__ volatile("rdgsbase %0" : "=r"(base));
    return base ? (struct slot *)(base - SLOT_TAG) : NULL;
}

static bool had_slot;

static void forget_state(void)
{
    had_slot = own_slot();
    if (had_slot)
        own_slot()->state = SLOT_ANSWERED;
}

/*
 * A new slot has the same state as one after a cached answer. So has one whose call the stub has left to the
 * host, which is common where the C library makes many kinds of call from one place; its result is then the
 * number.
 */
static bool was_alone(void)
{
    volatile struct slot *slot = own_slot();
    return had_slot && (slot->state == SLOT_FILLING || slot->state == SLOT_DONE) &&
           slot->result != (int64_t)slot->registers.number;
}

static void show_used(void)
{
    enum {
        STAT,
        MISSING,
        READLINK,
        OPEN,
        FSTAT,
        CLOSE,
        PREAD,
        READ,
        ADVISE,
        FSYNC,
        GETEUID,
        LOCK,
        EPOLL_CTL,
        KINDS
    };
    static const char *const names[KINDS] = {"stat",    "missing", "readlink", "open",   "fstat",
                                             "close",   "pread",   "read",     "advise", "fsync",
                                             "geteuid", "lock",    "epoll_ctl"};
    bool alone[KINDS] = {0};
    struct stat status;
    char byte;
    int reader = open("file", O_RDONLY), writer = open("locked", O_RDWR | O_CREAT, 0600), fd;
    int set = epoll_create1(0), member = eventfd(0, 0);
    struct epoll_event event = {EPOLLIN, {0}};
    for (int i = 0; i < REPEATS; i++) {
        alone[STAT] |= ANSWERED_ALONE(stat("file", &status));
        alone[MISSING] |= ANSWERED_ALONE(access("missing", F_OK));
        alone[READLINK] |= ANSWERED_ALONE(readlink("file", &byte, 1));
        alone[OPEN] |= ANSWERED_ALONE(fd = open("file", O_RDONLY));
        alone[FSTAT] |= ANSWERED_ALONE(fstat(fd, &status));
        alone[CLOSE] |= ANSWERED_ALONE(close(fd));
        alone[PREAD] |= ANSWERED_ALONE(pread(reader, &byte, 1, i));
        alone[READ] |= ANSWERED_ALONE(read(reader, &byte, 1));
        alone[ADVISE] |= ANSWERED_ALONE(posix_fadvise(reader, 0, 0, POSIX_FADV_SEQUENTIAL));
        alone[FSYNC] |= ANSWERED_ALONE(fsync(reader));
        alone[GETEUID] |= ANSWERED_ALONE(syscall(SYS_geteuid));
    }
    /* Apart, since a lock that reaches the sentry empties the cache. */
    for (int i = 0; i < REPEATS; i++) {
        alone[LOCK] |= ANSWERED_ALONE(fcntl(writer, F_SETLK, &(struct flock){.l_type = F_WRLCK}));
        alone[EPOLL_CTL] |=
            ANSWERED_ALONE(epoll_ctl(set, i % 2 ? EPOLL_CTL_DEL : EPOLL_CTL_ADD, member, &event));
    }
    for (int kind = 0; kind < KINDS; kind++)
        if (alone[kind])
            printf(" %s", names[kind]);
    puts("");
}

static void connect_pair(int fds[2])
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    fds[1] = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, &address, sizeof(address)) || listen(listener, 1) ||
        getsockname(listener, &address, &(socklen_t){sizeof(address)}) ||
        connect(fds[1], &address, sizeof(address)))
        err(1, "a connection");
    fds[0] = accept(listener, NULL, NULL);
}

static void show_posted(void)
{
    static const char *const names[] = {"write",    "pwrite",  "fchmod",    "fchown",
                                        "futimens", "to-pipe", "from-pipe", "send"};
    bool alone[sizeof(names) / sizeof(*names)] = {0};
    int fd = open("new", O_RDWR | O_CREAT, 0600), ends[2], sockets[2];
    char bytes[2];
    if (pipe(ends))
        err(1, "pipe");
    connect_pair(sockets);
    for (int i = 0; i < 5 * REPEATS; i++) {
        bool *next = alone;
        *next++ |= ANSWERED_ALONE(write(fd, "xy", 2));
        *next++ |= ANSWERED_ALONE(pwrite(fd, "x", 1, 0));
        *next++ |= ANSWERED_ALONE(fchmod(fd, 0600));
        *next++ |= ANSWERED_ALONE(fchown(fd, 0, 0));
        *next++ |= ANSWERED_ALONE(futimens(fd, (struct timespec[2]){0}));
    }
    for (int i = 0; i < 5 * REPEATS; i++) {
        bool *next = alone + 5;
        *next++ |= ANSWERED_ALONE(write(ends[1], "xy", 2));
        *next++ |= ANSWERED_ALONE(read(ends[0], bytes, 1));
        *next++ |= ANSWERED_ALONE(send(sockets[1], "x", 1, MSG_NOSIGNAL));
    }
    for (size_t kind = 0; kind < sizeof(alone); kind++)
        if (alone[kind])
            printf(" %s", names[kind]);
    puts("");
}

static void fill(void)
{
    static char block[1000];
    char name[24];
    long total = 0;
    for (ssize_t written = 1; written > 0;) {
        snprintf(name, sizeof(name), "%ld", total);
        int fd = open(name, O_WRONLY | O_CREAT, 0600);
        for (int i = 0; i < 50 && (written = write(fd, block, sizeof(block))) > 0; i++)
            total += written;
        close(fd);
    }
    printf("%ld\n", total);
}

static long size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) ? -1 : status.st_size;
}

static void describe(int fd, char *text, size_t size)
{
    char first = '-', target[32] = "none";
    struct stat status = {0};
    stat("file", &status);
    if (pread(fd, &first, 1, 0) < 0)
        err(1, "pread");
    ssize_t length = readlink("link", target, sizeof(target));
    snprintf(text, size, "%ld %o %c %.*s %ld", (long)status.st_size, status.st_mode & ACCESSPERMS, first,
             length < 0 ? 4 : (int)length, target, size_of("folder/inner"));
}

static void watch(void)
{
    char text[128];
    int fd = open("file", O_RDONLY);
    for (char byte;;) {
        while (!poll(&(struct pollfd){0, POLLIN, 0}, 1, 0))
            for (int i = 0; i < 10; i++)
                describe(fd, text, sizeof(text));
        if (read(0, &byte, 1) != 1)
            return;
        describe(fd, text, sizeof(text));
        dprintf(1, "%s\n", text);
    }
}

/* The mark is opened each time, so the sentry gives its size. The writer makes the file longer first. */
static void race(void)
{
    puts("ready");
    fflush(stdout);
    for (long size = 0; size < ROUNDS;) {
        struct stat mark;
        int fd = open("../marks/mark", O_RDONLY);
        if (fd < 0 || fstat(fd, &mark) || close(fd))
            err(1, "mark");
        size = size_of("file");
        if (size < mark.st_size)
            errx(1, "the file has %ld bytes after mark %ld", size, (long)mark.st_size);
    }
    puts("done");
}

struct mark {
    volatile long told, checked;
};

static void *map_shared(const char *path)
{
    void *memory = mmap(NULL, sizeof(struct mark), PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
    if (memory == MAP_FAILED)
        err(1, "%s", path);
    return memory;
}

/* Each round changes the file's first bytes. Later rounds also change its size, and the last ones a name too.
 */
static long size_in(long round)
{
    return (long)sizeof(long) + (round > TOLD_ROUNDS / 3 ? round : 0);
}

static bool has_name_in(long round)
{
    return round > TOLD_ROUNDS * 2 / 3 && round % 2;
}

static void lead(void)
{
    struct mark *mark = map_shared("../marks/mark");
    volatile long *start = map_shared("file");
    for (long round = 1; round <= TOLD_ROUNDS; round++) {
        *start = round;
        if (truncate("../link", size_in(round)) || (has_name_in(round) && mkdir("odd", 0755)) ||
            (has_name_in(round - 1) && rmdir("odd")))
            err(1, "a change");
        mark->told = round;
        while (mark->checked < round)
            usleep(100);
    }
}

static void follow(void)
{
    struct mark *mark = map_shared("/marks/mark");
    int fd = open("file", O_RDONLY);
    long stale = 0;
    for (long round = 0, start; round < TOLD_ROUNDS;) {
        bool is_news = mark->told > round;
        round += is_news;
        bool bytes_right = pread(fd, &start, sizeof(start), 0) > 0 && start == round;
        bool size_right = size_of("file") == size_in(round);
        bool name_right = !access("odd", F_OK) == has_name_in(round);
        stale += is_news && !(bytes_right && size_right && name_right);
        mark->checked = round;
    }
    printf("%ld stale\n", stale);
}

static void close_and_tell(bool tells_child)
{
    volatile bool *closed = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (tells_child && !fork()) {
        while (!*closed)
            usleep(100);
        dprintf(1, "ready\n");
        pause();
    }
    for (int fd = open("file", O_RDONLY); !ANSWERED_ALONE(close(fd));)
        fd = open("file", O_RDONLY);
    if (!tells_child) {
        int fd = open("file", O_RDONLY);
        dprintf(1, "ready\n");
        close(fd);
    }
    *closed = true;
    pause();
}

static void write_and_stay(void)
{
    struct mark *mark = map_shared("/marks/mark");
    int fd = open("new", O_WRONLY | O_CREAT, 0600);
    long size = 2;
    while (!ANSWERED_ALONE(write(fd, "xy", 2)))
        size += 2;
    mark->told = size;
    pause();
}

int main(int argc, char **argv)
{
    if (argc != 3 || chdir(argv[2]))
        errx(2, "usage: stub_cache MODE DIRECTORY");
    if (!strcmp(argv[1], "used"))
        show_used();
    else if (!strcmp(argv[1], "posted"))
        show_posted();
    else if (!strcmp(argv[1], "fill"))
        fill();
    else if (!strcmp(argv[1], "write-and-stay"))
        write_and_stay();
    else if (!strcmp(argv[1], "watch"))
        watch();
    else if (!strcmp(argv[1], "lead"))
        lead();
    else if (!strcmp(argv[1], "follow"))
        follow();
    else if (!strncmp(argv[1], "close-and-tell-", strlen("close-and-tell-")))
        close_and_tell(strstr(argv[1], "child"));
    else
        race();
    return 0;
}
