/* A guest that knows of the fast path. Its argument names what it does. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "sentry/stub/slot.h"

#define HOT 2000
#define TIMEOUT (15 * SECOND)

/* mov $SYS_getuid, %eax; syscall; cmp $-4096, %rax; ret */
static const unsigned char code[] = {0xb8, SYS_getuid, 0, 0,    0,    0x0f, 0x05,
                                     0x48, 0x3d,       0, 0xf0, 0xff, 0xff, 0xc3};
#define CODE_AT 64

static void require(bool condition, const char *what)
{
    if (condition)
        return;
    perror(what);
    exit(1);
}

static void heat(void)
{
    for (int i = 0; i < HOT; i++)
        require(syscall(SYS_lseek, -1, 0, SEEK_SET) == -1 && errno == EBADF, "lseek");
}

static struct slot *own_slot(void)
{
    uintptr_t base;
    __asm__ volatile("rdgsbase %0" : "=r"(base));
    return base ? (struct slot *)(base - SLOT_TAG) : NULL;
}

static char *map(int protection, int flags, int fd)
{
    char *page = mmap(NULL, PAGE_BYTES, protection, flags, fd, 0);
    require(page != MAP_FAILED, "mmap");
    return page;
}

static char *try_code(const char *name, char *page)
{
    for (int i = 0; i < HOT; i++)
        require(((long (*)(void))(page + CODE_AT))() == 0, name);
    printf("%s: %s\n", name, memcmp(page + CODE_AT, code, sizeof(code)) ? "rewritten" : "untouched");
    return page;
}

static void sites(void)
{
    const int runs = PROT_READ | PROT_EXEC;
    int fd = memfd_create("code", 0);
    require(pwrite(fd, code, sizeof(code), CODE_AT) > 0, "write");
    char *library = try_code("library", map(runs, MAP_PRIVATE, fd));
    try_code("shared", map(runs, MAP_SHARED, fd));
    try_code("writable", map(runs | PROT_WRITE, MAP_PRIVATE, fd));

    char *generated = map(PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    memcpy(generated + CODE_AT, code, sizeof(code));
    require(!mprotect(generated, PAGE_BYTES, runs), "mprotect");
    try_code("generated", generated);

    require(!madvise(library, PAGE_BYTES, MADV_DONTNEED), "madvise");
    try_code("dropped", library);
    require(mremap(generated, PAGE_BYTES, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, library) == library,
            "mremap");
    try_code("replaced", library);
}

static void lose_slot(void)
{
    int status;
    heat();
    struct slot *slot = own_slot();
    require(slot, "no slot");
    if (!fork())
        _exit(own_slot() || !msync(slot, PAGE_BYTES, MS_ASYNC));
    require(wait(&status) > 0 && !status, "a child has the slot");
    require(!madvise(slot, sizeof(*slot), MADV_REMOVE), "madvise");
    heat();
    require(!munmap(slot, sizeof(*slot)), "munmap");
    heat();
}

/* Where the stub may wait for a sentry that has begun to poll. */
static void polling(void)
{
    heat();
    volatile struct slot *slot = own_slot();
    require(slot, "no slot");
    struct slot_listener listener = {0};
    for (int64_t start = clock_now(); !listener.serves_here && !listener.serves_elsewhere;) {
        require(clock_now() - start < 20 * SECOND, "the sentry never polls");
        heat();
        listener = slot->listener;
    }
    puts(listener.serves_elsewhere ? "anywhere" : "on the sentry's processor");
}

static char room[2 * SLOT_LARGE_BYTES];

static uint64_t random_argument(const struct slot *slot)
{
    const uint64_t choices[] = {random() % 8,    random() % 300,  random() % sizeof(room),
                                (uintptr_t)room, (uintptr_t)slot, -random()};
    return choices[random() % ARRAY_SIZE(choices)];
}

/* Half of the time mere noise, and otherwise a request that looks real. Its own calls keep the sentry awake.
 */
static void *scribble_on(void *argument)
{
    volatile struct slot *slot = argument;
    bool noise = random() % 2;
    for (int turn = 0; turn < 1000; turn++) {
        for (int i = 0; noise && i < 64; i++)
            ((volatile char *)slot)[random() % (i % 8 ? 256 : sizeof(*slot))] = (char)random();
        slot->registers.number = random() % (SLOT_CALL_NUMBERS + 8);
        for (int i = 0; i < 6; i++)
            slot->registers.arg[i] = random_argument(argument);
        slot->covered[random() % SLOT_WINDOWS] = random_argument(argument);
        slot->cache = (uint32_t)random_argument(argument);
        slot->state = random() % 4 ? SLOT_ASKED : random() % 8;
        syscall(SYS_getuid);
    }
    _exit(0);
}

static _Noreturn void be_scribbled_on(unsigned seed)
{
    int ends[2];
    srandom(seed);
    close_range(0, ~0U, 0);
    open("/data/synchronous", O_RDWR | O_CREAT | O_SYNC, 0600);
    require(!pipe(ends), "pipe");
    heat();
    /* Or a forged prlimit could lower the others' limits, as a real one may. */
    require(!setuid(1000), "setuid");
    pthread_create(&(pthread_t){0}, NULL, scribble_on, own_slot());
    for (;;) {
        if (seed % 3 == 0)
            syscall(SYS_getuid);
        else if (seed % 3 == 1)
            pause();
        else
            syscall(SYS_read, ends[0], room, 100);
    }
}

static void *bystand(void *stop)
{
    int ends[2];
    require(!pipe(ends), "pipe");
    for (long sent = 0, got; !*(volatile bool *)stop; sent++)
        require(write(ends[1], &sent, sizeof(sent)) > 0 && read(ends[0], &got, sizeof(got)) > 0 &&
                    got == sent,
                "the bystander's calls");
    return NULL;
}

/* Each victim that lasts is killed, mostly in a call. */
static void scribble(void)
{
    bool stop = false;
    pthread_t bystander;
    pthread_create(&bystander, NULL, bystand, &stop);
    int64_t start = clock_now();
    for (unsigned seed = 0; seed < 6 || clock_now() - start < 2 * SECOND; seed++) {
        pid_t victim = fork();
        require(victim >= 0, "fork");
        if (!victim)
            be_scribbled_on(seed);
        usleep(40000);
        kill(victim, SIGKILL);
        require(waitpid(victim, NULL, 0) == victim, "wait");
    }
    __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
    pthread_join(bystander, NULL);
}

static _Noreturn void call_until_killed(int report)
{
    for (long calls = 0;; calls++) {
        syscall(SYS_getcwd, room, sizeof(room));
        if (calls == 20)
            require(write(report, &(bool){own_slot()}, 1) == 1, "write");
    }
}

/* More than there are slots, so the last has one only if those of the killed have come back. */
static void kill_many(void)
{
    int ends[2];
    require(!pipe(ends), "pipe");
    for (int i = 0; i < 300; i++) {
        bool has_slot = false;
        pid_t victim = fork();
        require(victim >= 0, "fork");
        if (!victim)
            call_until_killed(ends[1]);
        require(read(ends[0], &has_slot, 1) == 1, "read");
        kill(victim, SIGKILL);
        require(waitpid(victim, NULL, 0) == victim && has_slot, "a victim without a slot");
    }
}

static void opens(void)
{
    for (int i = 0; i < HOT; i++) {
        char path[32];
        snprintf(path, sizeof(path), "/tmp/hot-%d", i);
        close(open(path, O_RDONLY));
    }
    require(own_slot(), "no slot");
}

static void refusals(void)
{
    int refused = 0;
    heat();
    for (int i = 0; i < HOT; i++)
        refused += syscall(SYS_umask, 0) < 0;
    printf("%d refused\n", refused);
}

static _Noreturn void *keep_sentry_awake(void *unused)
{
    for (;;)
        heat();
}

/* The sentry takes a read from the slot that the thread is not making, and so believes it to be waiting. */
static void refusal_in_feigned_wait(void)
{
    int ends[2];
    require(!pipe(ends), "pipe");
    pthread_create(&(pthread_t){0}, NULL, keep_sentry_awake, NULL);
    heat();
    volatile struct slot *slot = own_slot();
    require(slot, "no slot");
    do {
        syscall(SYS_getuid);
        slot->registers = (struct slot_registers){.number = SYS_read, .arg = {ends[0], (uintptr_t)room, 1}};
        slot->state = SLOT_ASKED;
        for (int64_t start = clock_now(); slot->state == SLOT_ASKED && clock_now() - start < SECOND / 10;)
            continue;
    } while (slot->state == SLOT_ASKED);
    require(syscall(SYS_swapoff, NULL) < 0 && errno == EPERM, "swapoff");
}

static struct {
    int questions[2], answers[2];
    volatile struct slot *volatile slot;
    volatile sig_atomic_t handled;
    bool polls;
} echo;

static void note_signal(int signal)
{
    echo.handled = true;
}

/* Sends back each byte, and an "i" for each interruption. */
static _Noreturn void *run_echo(void *unused)
{
    for (char byte;;) {
        /* Only a sentry that is polling lets it wait in the stub. */
        for (int i = 0; i < 3; i++)
            heat();
        echo.slot = own_slot();
        /* Long enough for the other thread to find it waiting, however busy the host is. */
        echo.slot->timeout = UINT32_MAX;
        if ((echo.polls && syscall(SYS_poll, &(struct pollfd){echo.questions[0], POLLIN, 0}, 1, -1) != 1) ||
            syscall(SYS_read, echo.questions[0], &byte, 1) != 1)
            byte = errno == EINTR ? 'i' : '?';
        require(write(echo.answers[1], &byte, 1) == 1, "write");
    }
}

static void expect_echo(char wanted)
{
    char byte;
    require(read(echo.answers[0], &byte, 1) == 1 && byte == wanted, "a wrong echo");
}

static void exchange(void)
{
    require(write(echo.questions[1], "x", 1) == 1, "write");
    expect_echo('x');
}

static bool echo_comes_to_wait_in_stub(int64_t start)
{
    for (;; sched_yield()) {
        require(clock_now() - start < TIMEOUT, "no wait in the stub");
        if (!echo.slot || echo.slot->registers.number != (echo.polls ? SYS_poll : SYS_read))
            continue;
        uint32_t state = echo.slot->state;
        if (state == SLOT_WAITING || state == SLOT_NOTIFY)
            return state == SLOT_WAITING;
    }
}

static void disturb_waits(bool polls)
{
    static const int signals[] = {SIGUSR1, SIGUSR2, SIGSTOP};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART}, NULL);
    require(!pipe(echo.questions) && !pipe(echo.answers), "pipe");
    echo.polls = polls;
    pthread_t thread;
    pthread_create(&thread, NULL, run_echo, NULL);
    int64_t start = clock_now();
    for (size_t turn = 0; turn < 5 * ARRAY_SIZE(signals); turn++) {
        int signal = signals[turn % ARRAY_SIZE(signals)];
        while (!echo_comes_to_wait_in_stub(start))
            exchange();
        echo.handled = false;
        pthread_kill(thread, signal);
        if (signal == SIGUSR1 || (signal == SIGUSR2 && polls))
            expect_echo('i');
        while (signal != SIGSTOP && !echo.handled)
            require(!usleep(100) && clock_now() - start < TIMEOUT, "a lost signal");
        exchange();
    }
}

static void waits(void)
{
    for (int polls = 0; polls < 2; polls++) {
        int status, stops = 0;
        pid_t child = fork();
        require(child >= 0, "fork");
        if (!child) {
            disturb_waits(polls);
            _exit(0);
        }
        for (; waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status); stops++)
            kill(child, SIGCONT);
        require(!status && stops == 5, "the waiting process");
    }
}

static void count_until_told(void)
{
    heat();
    int fd = open("/data/count", O_WRONLY | O_CREAT | O_APPEND, 0600);
    puts("ready");
    fflush(stdout);
    for (off_t size = 1; access("/data/stop", F_OK); size++)
        require(write(fd, "x", 1) == 1 && lseek(fd, 0, SEEK_END) == size, "a write");
    puts("done");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } actions[] = {{"sites", sites},       {"lose-slot", lose_slot},
                   {"polling", polling},   {"scribble", scribble},
                   {"kill", kill_many},    {"opens", opens},
                   {"refusals", refusals}, {"count", count_until_told},
                   {"waits", waits},       {"feigned-wait", refusal_in_feigned_wait}};
    for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(actions); i++) {
        if (!strcmp(argv[1], actions[i].name)) {
            actions[i].run();
            return 0;
        }
    }
    return 2;
}
