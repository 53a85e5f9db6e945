/*
 * Parks a thread in each kind of call, with no signal handler anywhere, and says how each call ended once the
 * file /tmp/go is there. Each line starts with "ok" if the call ended as it would have without a pause.
 */
#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LONG_WRITE (1 << 20)

static int idle[2], full[2], listener, epoll;
static pid_t child;
static char bytes[LONG_WRITE];
static sigset_t user_signal;

static int in_read(void)
{
    return read(idle[0], (char[1]){0}, 1) == 1;
}

static int in_write(void)
{
    return write(full[1], bytes, sizeof(bytes)) == sizeof(bytes);
}

static int in_poll(void)
{
    return poll(&(struct pollfd){idle[0], POLLIN, 0}, 1, -1) == 1;
}

static int in_masked_poll(void)
{
    return ppoll(&(struct pollfd){idle[0], POLLIN, 0}, 1, NULL, &user_signal) == 1;
}

static int in_epoll(void)
{
    return epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1;
}

static int in_accept(void)
{
    return accept(listener, NULL, NULL) >= 0;
}

static int in_sigwait(void)
{
    return sigtimedwait(&user_signal, NULL, &(struct timespec){600, 0}) == SIGUSR1;
}

static int in_wait(void)
{
    siginfo_t info;
    return !waitid(P_PID, (id_t)child, &info, WEXITED | WSTOPPED | WCONTINUED) && info.si_code == CLD_EXITED;
}

/* It is paused again and again, so with a deadline that starts anew it would never end. */
static int in_timed_poll(void)
{
    int result = poll(NULL, 0, 1000);
    puts("timed out");
    return !result;
}

static struct {
    const char *name;
    int (*call)(void);
    pthread_t thread;
    int passed, error;
} cases[] = {
    {.name = "read", in_read},         {.name = "write", in_write}, {.name = "poll", in_poll},
    {.name = "ppoll", in_masked_poll}, {.name = "epoll", in_epoll}, {.name = "accept", in_accept},
    {.name = "sigwait", in_sigwait},   {.name = "waitid", in_wait}, {.name = "timed", in_timed_poll},
};
#define CASES (sizeof(cases) / sizeof(*cases))

static void *run(void *opaque)
{
    typeof(*cases) *own = opaque;
    own->passed = own->call();
    own->error = errno;
    return NULL;
}

static void await_go(void)
{
    while (access("/tmp/go", F_OK))
        usleep(20000);
}

int main(void)
{
    const struct sockaddr_in address = {AF_INET, htons(4000), {htonl(INADDR_LOOPBACK)}, {0}};
    setlinebuf(stdout);
    sigaddset(&user_signal, SIGUSR1);
    sigprocmask(SIG_BLOCK, &user_signal, NULL);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    epoll = epoll_create1(0);
    if (pipe(idle) || pipe(full) || bind(listener, (const void *)&address, sizeof(address)) ||
        listen(listener, 1) ||
        epoll_ctl(epoll, EPOLL_CTL_ADD, idle[0], &(struct epoll_event){.events = EPOLLIN}))
        return 1;
    child = fork();
    if (!child) {
        await_go();
        return 0;
    }
    for (size_t i = 0; i < CASES; i++)
        pthread_create(&cases[i].thread, NULL, run, &cases[i]);
    puts("ready");

    await_go();
    if (write(idle[1], "ab", 2) != 2 || kill(getpid(), SIGUSR1) ||
        connect(socket(AF_INET, SOCK_STREAM, 0), (const void *)&address, sizeof(address)))
        return 1;
    static char sink[LONG_WRITE];
    for (ssize_t left = LONG_WRITE; left > 0;)
        left -= read(full[0], sink, (size_t)left);
    for (size_t i = 0; i < CASES; i++) {
        pthread_join(cases[i].thread, NULL);
        if (cases[i].passed)
            printf("ok %s\n", cases[i].name);
        else
            printf("failed %s, errno %d\n", cases[i].name, cases[i].error);
    }
    return 0;
}
