#include "tests/containment/broken_sentry/puppet.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_BYTES 2
#define SHARED_ADDRESS 0x10000000L
#define SHARED_BYTES (1L << 20)

pid_t puppet_pid;
static struct user_regs_struct seized;
static char *shared;
static int process = -1;
static bool alive = true;

bool puppet_is_alive(void)
{
    return alive;
}

static bool await_stop(void)
{
    int status;
    alive = waitpid(puppet_pid, &status, __WALL) > 0 && WIFSTOPPED(status);
    return alive;
}

long puppet_call(long number, const long arguments[6])
{
    struct user_regs_struct registers = seized;
    registers.rip -= SYSCALL_BYTES;
    registers.orig_rax = -1;
    registers.rax = number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    ptrace(PTRACE_SETREGS, puppet_pid, 0, &registers);
    /* It stops at the call's entry and at its exit. */
    for (int stop = 0; stop < 2; stop++) {
        ptrace(PTRACE_SYSCALL, puppet_pid, 0, 0);
        if (!await_stop())
            return -ESRCH;
    }
    return ptrace(PTRACE_GETREGS, puppet_pid, 0, &registers) ? -ESRCH : (long)registers.rax;
}

int puppet_inspect(int fd)
{
    return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

void puppet_share_memory(void)
{
    long name = (long)seized.rsp - 256;
    ptrace(PTRACE_POKEDATA, puppet_pid, name, 0);
    long fd = PUPPET(memfd_create, name);
    int own = puppet_inspect((int)fd), access = PROT_READ | PROT_WRITE;
    int flags = MAP_SHARED | MAP_FIXED_NOREPLACE;
    require(!ftruncate(own, SHARED_BYTES), "a memfd of the sentry's");
    shared = mmap((void *)SHARED_ADDRESS, SHARED_BYTES, access, flags, own, 0);
    require(PUPPET(mmap, SHARED_ADDRESS, SHARED_BYTES, access, flags, fd) == (long)shared, "shared memory");
    PUPPET(close, fd);
    close(own);
}

void puppet_seize(pid_t sentry)
{
    puppet_pid = sentry;
    process = (int)syscall(SYS_pidfd_open, sentry, 0);
    require(!ptrace(PTRACE_SEIZE, sentry, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD),
            "ptrace of the sentry");
    /* Where it waits, its instruction pointer is just past a `syscall`. */
    for (;; usleep(1000)) {
        ptrace(PTRACE_INTERRUPT, sentry, 0, 0);
        require(await_stop() && !ptrace(PTRACE_GETREGS, sentry, 0, &seized), "a stopped sentry");
        if (seized.orig_rax == SYS_ppoll)
            break;
        ptrace(PTRACE_CONT, sentry, 0, 0);
    }
}

void *puppet_share(const void *data, size_t size)
{
    static size_t used;
    if (used + size > SHARED_BYTES)
        used = 0;
    void *copy = memcpy(shared + used, data, size);
    used += (size + 15) / 16 * 16;
    return copy;
}

long puppet_text(const char *text)
{
    return (long)puppet_share(text, strlen(text) + 1);
}
