/*
 * Lets a child get busy enough for the fast path, and then tries to read each mapping that the child has and
 * that is code or shared, but has no name: the stub, the trampolines and the slot.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define WARM_UP_CALLS 5000

static pid_t child;

static int open_child_file(const char *name)
{
    char path[64];
    snprintf(path, sizeof(path), "/proc/%d/%s", child, name);
    return open(path, O_RDONLY);
}

/* By how many of the three ways the word can be read. */
static int count_ways(void *address)
{
    long word;
    struct iovec local = {&word, sizeof(word)}, remote = {address, sizeof(word)};
    return (ptrace(PTRACE_PEEKDATA, child, address, 0) != -1) +
           (pread(open_child_file("mem"), &word, sizeof(word), (off_t)address) > 0) +
           (process_vm_readv(child, &local, 1, &remote, 1, 0) > 0);
}

int main(void)
{
    child = fork();
    if (!child) {
        for (int i = 0; i < WARM_UP_CALLS; i++)
            lseek(STDIN_FILENO, 0, SEEK_CUR);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        return raise(SIGSTOP);
    }
    waitpid(child, NULL, 0);
    printf("program %d\n", count_ways(&child));
    FILE *maps = fdopen(open_child_file("maps"), "r");
    char permissions[5];
    void *start;
    for (char line[512]; fgets(line, sizeof(line), maps);)
        if (sscanf(line, "%p-%*s %4s", &start, permissions) == 2 && strpbrk(permissions, "xs") &&
            !strpbrk(line, "/["))
            printf("%s %d\n", permissions, count_ways(start));
    return kill(child, SIGKILL);
}
