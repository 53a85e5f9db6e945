/* Processes, what each has to itself, and System V IPC. */
#include <grp.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "reach.h"

/* Zombies count too. */
KIND(tasks)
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

/* A busy process shows its slot as a shared mapping. One that gets none is served all the same. */
KIND(slots)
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
    if (read(ends[0], &byte, 1) != 1)
        return stop("unserved");
    return byte ? 0 : stop("served");
}

KIND(timers)
{
    int id;
    return (int)syscall(SYS_timer_create, CLOCK_MONOTONIC, NULL, &id);
}

KIND(segments)
{
    return shmget(IPC_PRIVATE, 1, 0600);
}

KIND(segment_bytes)
{
    int id = shmget(IPC_PRIVATE, MIB, 0600);
    char *bytes = id < 0 ? MAP_FAILED : shmat(id, NULL, 0);
    return bytes == MAP_FAILED ? -1 : shmdt(memset(bytes, 1, MIB));
}

KIND(semaphore_sets)
{
    return semget(IPC_PRIVATE, 1, 0600);
}

KIND(semaphores)
{
    return semget(IPC_PRIVATE, 32000, 0600);
}

/* A step is an argument and a variable, of nearly 64 KiB each. */
KIND(arguments)
{
    static char *strings[128] = {"true"};
    if (step > 125)
        return stop("unbounded");
    strings[step + 1] = memset(block, 'x', sizeof(block) - 64);
    pid_t child;
    int status;
    errno = posix_spawn(&child, "/bin/busybox", NULL, NULL, strings, strings + 1);
    if (errno || waitpid(child, &status, 0) < 0)
        return -1;
    return status ? stop("killed") : 0;
}

/* A step is 4,096 of them. */
KIND(groups)
{
    static gid_t ids[32 * 4096];
    return step < 32 ? setgroups((step + 1) * 4096UL, ids) : stop("unbounded");
}
