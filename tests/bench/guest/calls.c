/*
 * calls NAME...: prints the microseconds that each named operation takes.
 * calls busy PROCESSES SECONDS: prints how many steps of mixed work that many processes do in a second.
 * calls flood PROCESSES SECONDS: the same for single calls, with no work between them.
 * calls among THREADS reading|locking: prints the microseconds that a call takes while the other threads
 * wait.
 */
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FILES 500
#define READ_BYTES 4096
#define WARM_SECONDS 0.05
#define TIMED_SECONDS 0.25
#define BATCH 16
/* About 40 microseconds, some ten times what a step's file calls cost on Linux. */
#define MIXING_ROUNDS 20000

#define REQUIRE(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

static struct file {
    char *path;
    int fd;
} files[FILES];
static size_t file_count;
static int to_echo[2], from_echo[2];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void reap(pid_t child)
{
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static int add_file(const char *path, const struct stat *status, int kind)
{
    if (kind == FTW_F && status->st_size > READ_BYTES)
        files[file_count++] = (struct file){strdup(path), open(path, O_RDONLY | O_CLOEXEC)};
    return file_count == FILES;
}

static const struct file *next_file(void)
{
    static size_t turn;
    return &files[turn++ % FILES];
}

static void step_stat(void)
{
    struct stat status;
    REQUIRE(!stat(next_file()->path, &status) && status.st_size > READ_BYTES);
}

static void step_open(void)
{
    int fd = open(next_file()->path, O_RDONLY);
    REQUIRE(fd >= 0 && !close(fd));
}

static void step_read(void)
{
    char bytes[READ_BYTES];
    REQUIRE(pread(next_file()->fd, bytes, sizeof(bytes), 0) == READ_BYTES);
}

static void step_pipe(void)
{
    char byte = 0;
    REQUIRE(write(to_echo[1], "x", 1) == 1 && read(from_echo[0], &byte, 1) == 1 && byte == 'x');
}

static void step_fork(void)
{
    pid_t child = fork();
    if (!child)
        _exit(0);
    reap(child);
}

static void step_exec(void)
{
    pid_t child = fork();
    if (!child) {
        execl("/bin/true", "true", NULL);
        _exit(1);
    }
    reap(child);
}

static void step_busy(void)
{
    static volatile uint64_t state = 1;
    uint64_t value = state;
    for (int i = 0; i < MIXING_ROUNDS; i++) {
        value ^= value << 13;
        value ^= value >> 7;
        value ^= value << 17;
    }
    state = value;
    step_stat();
    step_open();
    step_read();
}

static void step_flood(void)
{
    static bool odd;
    odd = !odd;
    odd ? step_stat() : step_read();
}

static double steps_a_second(void (*step)(void), double seconds)
{
    double start = now(), elapsed;
    int steps = 0;
    do {
        for (int i = 0; i < BATCH; i++)
            step();
        steps += BATCH;
        elapsed = now() - start;
    } while (elapsed < seconds);
    return steps / elapsed;
}

static void time_step(void (*step)(void))
{
    steps_a_second(step, WARM_SECONDS);
    printf("%f\n", 1e6 / steps_a_second(step, TIMED_SECONDS));
}

static void time_operation(const char *name)
{
    static const struct {
        const char *name;
        void (*step)(void);
    } operations[] = {{"stat", step_stat}, {"open", step_open}, {"read", step_read},
                      {"pipe", step_pipe}, {"fork", step_fork}, {"exec", step_exec}};
    for (size_t i = 0; i < sizeof(operations) / sizeof(*operations); i++) {
        if (strcmp(name, operations[i].name) != 0)
            continue;
        time_step(operations[i].step);
        return;
    }
    errx(2, "unknown operation %s", name);
}

static void time_operations(char **names)
{
    REQUIRE(!pipe(to_echo) && !pipe(from_echo));
    pid_t echo = fork();
    if (!echo) {
        close(to_echo[1]);
        for (char byte; read(to_echo[0], &byte, 1) == 1;)
            REQUIRE(write(from_echo[1], &byte, 1) == 1);
        _exit(0);
    }
    for (; *names; names++) {
        /* A fork would have to copy their descriptors, so it comes after what uses them. */
        for (size_t i = 0; !strcmp(*names, "fork") && i < FILES; i++)
            close(files[i].fd);
        time_operation(*names);
    }
    close(to_echo[1]);
    reap(echo);
}

static void keep_busy(void (*step)(void), long processes, double seconds)
{
    int rates[2];
    double rate, sum = 0;
    REQUIRE(!pipe(rates));
    for (long i = 0; i < processes; i++) {
        pid_t child = fork();
        REQUIRE(child >= 0);
        if (child)
            continue;
        rate = steps_a_second(step, seconds);
        _exit(write(rates[1], &rate, sizeof(rate)) != sizeof(rate));
    }
    close(rates[1]);
    for (long i = 0; i < processes; i++) {
        REQUIRE(read(rates[0], &rate, sizeof(rate)) == sizeof(rate));
        sum += rate;
    }
    printf("%f\n", sum);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t started;

static void *wait_for_good(void *reads)
{
    char byte;
    pthread_barrier_wait(&started);
    REQUIRE(reads ? read(to_echo[0], &byte, 1) == 1 : !pthread_mutex_lock(&lock));
    return NULL;
}

static void time_among(long threads, bool reading)
{
    pthread_t thread;
    REQUIRE(!pipe(to_echo) && !pthread_mutex_lock(&lock));
    pthread_barrier_init(&started, NULL, (unsigned)threads);
    for (long i = 1; i < threads; i++)
        REQUIRE(!pthread_create(&thread, NULL, wait_for_good, reading ? to_echo : NULL));
    pthread_barrier_wait(&started);
    steps_a_second(step_read, TIMED_SECONDS);
    time_step(step_read);
}

int main(int argc, char **argv)
{
    REQUIRE(ftw("/usr/include", add_file, 16) == 1);
    if (argc == 4 && (!strcmp(argv[1], "busy") || !strcmp(argv[1], "flood")))
        keep_busy(*argv[1] == 'b' ? step_busy : step_flood, strtol(argv[2], NULL, 10), strtod(argv[3], NULL));
    else if (argc == 4 && !strcmp(argv[1], "among"))
        time_among(strtol(argv[2], NULL, 10), !strcmp(argv[3], "reading"));
    else
        time_operations(argv + 1);
    return 0;
}
