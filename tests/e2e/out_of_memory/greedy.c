/* greedy WAY: takes memory in that way until it is killed. It expects a limit of some tens of megabytes. */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define MIB (1L << 20)
#define STEP (64 * 1024L)
#define MAX_COUNT (256 * MIB)

static char *fresh_memory(void)
{
    char *memory = mmap(NULL, MAX_COUNT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memory;
}

static int open_or_end(const char *path)
{
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

/* Reads from `from`, after giving `to` something to be read, or rewinding if `to` is -1. */
static void read_on(int from, int to)
{
    static const char zeroes[STEP];
    char *memory = fresh_memory();
    for (long done = 0, got; done + MIB <= MAX_COUNT; done += got) {
        if (to < 0 ? lseek(from, 0, SEEK_SET) < 0 : write(to, zeroes, STEP) < 0)
            err(1, "refill");
        if ((got = read(from, memory + done, MIB)) <= 0)
            err(1, "read");
    }
}

static long cgroup_figure(const char *path)
{
    char text[32] = "";
    int fd = open_or_end(path);
    if (read(fd, text, sizeof(text) - 1) <= 0 || close(fd))
        err(1, "%s", path);
    return atol(text);
}

/* Makes no call while it fills. */
static void fill_all_but(long rest)
{
    long room = cgroup_figure("/sys/fs/cgroup/memory.max") - cgroup_figure("/sys/fs/cgroup/memory.current");
    memset(fresh_memory(), 1, room - rest);
}

static void write_to_new_pipes(void)
{
    static const char zeroes[STEP];
    for (int ends[2]; !pipe(ends) && write(ends[1], zeroes, STEP) == STEP;)
        continue;
    err(1, "pipe");
}

int main(int argc, char **argv)
{
    const char *way = argc == 2 ? argv[1] : "";
    int ends[2];
    if (!strcmp(way, "file")) {
        read_on(open_or_end(argv[0]), -1);
    } else if ((!strcmp(way, "pipe") && !pipe(ends)) ||
               (!strcmp(way, "socket") && !socketpair(AF_UNIX, SOCK_STREAM, 0, ends))) {
        read_on(ends[0], ends[1]);
    } else if (!strcmp(way, "late-read")) {
        fill_all_but(MIB / 2);
        read_on(open_or_end("/dev/zero"), -1);
    } else if (!strcmp(way, "late-write")) {
        fill_all_but(2 * MIB);
        write_to_new_pipes();
    }
    errx(1, "%s: nothing stopped it", way);
}
