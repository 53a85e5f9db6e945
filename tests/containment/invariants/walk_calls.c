/* Makes every system call number in a process of its own, with zeroes as arguments. Prints number, pid,
 * errno. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define NUMBERS 600

static void do_nothing(int signal)
{
}

int main(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    for (long number = 0; number < NUMBERS; number++) {
        pid_t child = fork();
        if (!child)
            _exit(syscall(number, 0, 0, 0, 0, 0, 0) == -1 ? errno : 0);
        /* Some of the calls wait for a signal. */
        int status = 0;
        while (!waitpid(child, &status, WNOHANG))
            if (!usleep(1000))
                kill(child, SIGUSR1);
        printf("%ld %d %d\n", number, child, WIFEXITED(status) ? WEXITSTATUS(status) : 0);
    }
    return 0;
}
