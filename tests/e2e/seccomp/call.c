/*
 * call HOW NUMBER [ARGUMENT...]: makes one system call, and prints "ok" or the name of its errno. HOW is
 * plain, handled (with a handler for SIGSYS), blocked (with that handler blocked) or thread (in a second
 * one).
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

static long words[7];
static siginfo_t trap;
static int trapped_here;

static void on_trap(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    trap = *info;
    trapped_here = (greg_t)info->si_call_addr == registers[REG_RIP] && registers[REG_RAX] == words[0] &&
                   registers[REG_RDI] == words[1];
    registers[REG_RAX] = -EDOM;
}

static void *make_call(void *unused)
{
    long result = syscall(words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
    const char *outcome = result == -1 ? strerrorname_np(errno) : "ok";
    if (trap.si_signo)
        printf("trap code=%d call=%d arch=%x here=%d ", trap.si_code, trap.si_syscall, trap.si_arch,
               trapped_here);
    puts(outcome);
    return NULL;
}

int main(int argc, char **argv)
{
    for (int i = 2; i < argc && i < 9; i++)
        words[i - 2] = (long)strtoull(argv[i], NULL, 0);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGSYS);
    if (strcmp(argv[1], "plain") != 0)
        sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    if (!strcmp(argv[1], "blocked"))
        sigprocmask(SIG_BLOCK, &set, NULL);

    pthread_t thread;
    if (strcmp(argv[1], "thread") != 0)
        make_call(NULL);
    else if (!pthread_create(&thread, NULL, make_call, NULL) && !pthread_join(thread, NULL))
        puts("joined");
    return 0;
}
