/*
 * A tracer that turns its child's harmless calls into others, and prints their results. Given two paths, it
 * opens the first, executes the second, and makes calls that no guest may make.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t child;

static struct user_regs_struct run_to_next_stop(void)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_SYSCALL, child, 0, 0) || waitpid(child, NULL, 0) != child ||
        ptrace(PTRACE_GETREGS, child, 0, &registers))
        _exit(1);
    return registers;
}

static void redirect(const char *name, long number, unsigned long first, unsigned long second)
{
    struct user_regs_struct registers = run_to_next_stop();
    registers.orig_rax = (unsigned long)number;
    registers.rdi = first;
    registers.rsi = second;
    registers.rdx = 0;
    ptrace(PTRACE_SETREGS, child, 0, &registers);
    long result = (long)run_to_next_stop().rax;
    printf("%s %s\n", name, result < 0 ? strerrorname_np((int)-result) : "done");
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    child = fork();
    if (!child) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        for (kill(getpid(), SIGSTOP);;)
            getppid();
    }
    waitpid(child, NULL, 0);
    redirect("open", SYS_open, (unsigned long)"/dev/null", O_RDONLY);
    redirect("open", SYS_open, (unsigned long)arguments[1], O_RDONLY);
    redirect("execve", SYS_execve, (unsigned long)arguments[2], (unsigned long)(arguments + 2));
    redirect("umask", SYS_umask, 0, 0);
    redirect("sched_yield", SYS_sched_yield, 0, 0);
    redirect("unshare", SYS_unshare, CLONE_NEWUSER, 0);
    return kill(child, SIGKILL);
}
