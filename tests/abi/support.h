/*
 * What the tests of system call behaviour share. They run unchanged on Linux and in csbx, so they assert only
 * what every kernel since 6.1 does, and need no file but this program. A helper that cannot do its job fails
 * the test. Descriptors and memory are left for the end of the test's process to free.
 */
#pragma once

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "tests/check.h"

#define SELF "/proc/self/exe"
#define USER 61001
#define OTHER_USER 61002
#define CLOSED_FD 777
#define MISSING_PID 0x3fffffff
/* How long anything that must happen may take. */
#define TIMEOUT_SECONDS 20
#define TIMEOUT_MS (TIMEOUT_SECONDS * 1000)

/* An address that is never mapped. */
extern void *bad_address;
/* Zeros to write, or room for bytes that nobody looks at. */
extern char scratch[MIB];

/* Files. Text is returned in a buffer that the thread's next call reuses. */

int open_path(const char *path, int flags);
/* Creates or replaces a file of mode 0644. Returns it open for reading and writing, at offset 0. */
int make_file(const char *path, const char *text);
void put_file(const char *path, const char *text, mode_t mode);
/* The umask does not apply. */
void make_directory(const char *path, mode_t mode);
void write_text(int fd, const char *text);
/* What one read of at most `size` bytes gives. */
const char *read_text(int fd, size_t size);
const char *contents(const char *path);
const char *link_target(const char *path);
/*
 * The names in a directory but "." and "..", sorted and joined by spaces; NULL with errno if it cannot be
 * read.
 */
const char *listing(const char *path);
/* A string of `count` times `letter`. */
char *repeated(char letter, size_t count);
/* Does not follow a final symlink. */
struct stat path_status(const char *path);
struct stat fd_status(int fd);
mode_t permissions(const char *path);
bool same_file(struct stat a, struct stat b);
off_t position(int fd);
char *map_file(int fd, size_t size, int protection, int flags);
/* Zeroed memory that children share. */
void *shared_memory(size_t size);

/* Pipes, also as the way for processes and threads to wait for each other. */

struct pipe {
    int reader, writer;
};

struct pipe make_pipe(int flags);
/* Writes until the pipe is full. Returns how many bytes that took. */
long fill_pipe(int writer);
void post(struct pipe gate);
void await(struct pipe gate);
/* The poll events that `fd` has now, out of `events` and those that are always reported. */
int events_now(int fd, short events);
void await_events(int fd, short events);
int bytes_waiting(int fd);
uint64_t read_counter(int fd);

/* Time. */

/* Makes it likely that another task has blocked by now. No test depends on that to pass. */
void linger(void);
/* Naps, and fails the test with `what` once the patience that began at `start` is spent. */
void keep_waiting(int64_t start, const char *what);

#define WAIT_UNTIL(condition) \
    for (int64_t wait_start = clock_now(); !(condition);) \
    keep_waiting(wait_start, #condition)

/* Processes and threads. */

/* Runs the statements in a child, which then exits with 0. Gives its pid. */
#define SPAWN(...) \
    ((pid_t)CHECK_OK(fork()) ?: ({ \
        __VA_ARGS__; \
        _exit(0); \
        0; \
    }))
/* Runs the statements in a child and waits for them to pass. */
#define IN_CHILD(...) CHECK_EQ(outcome(SPAWN(__VA_ARGS__)), 0)

#define KILLED_BY(signal) (-(signal))
/* Reaps a child. Returns its exit code or KILLED_BY its signal. */
int outcome(pid_t child);
void kill_and_reap(pid_t child);
/* Returns once the child has stopped. */
void stop_child(pid_t child);
/* Sleeps until killed, but not for ever. */
_Noreturn void idle(void);
pthread_t start_thread(void (*body)(void));
void join_thread(pthread_t thread);
void set_limit(int resource, rlim_t soft);
/* Skips the test without root. */
void need_root(void);
/* Takes `id` as every uid and gid, with no other groups. Skips the test without root. */
void become(uid_t id);

/* Programs: this file, executed with AS_PROGRAM(name) in its environment, runs that body and exits with 0. */

#define AS_PROGRAM(name) "ABI_PROGRAM=" #name
#define PROGRAM(name) \
    static void name(int argc, char **argv); \
    __attribute__((constructor)) static void dispatch_##name(int argc, char **argv) \
    { \
        dispatch_program(#name, name, argc, argv); \
    } \
    static void name(int argc, char **argv)
#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define EXEC(path, name) CHECK_OK(execve(path, WORDS(path), WORDS(AS_PROGRAM(name))))

void dispatch_program(const char *name, void (*body)(int, char **), int argc, char **argv);
/* Skips the test if the working directory is mounted noexec. */
void need_executable_directory(void);
void copy_self(const char *path, mode_t mode);

/* Signals. */

/* What the handler of catch_signal() has seen. */
extern volatile sig_atomic_t caught[NSIG];
extern volatile pid_t last_catcher;
extern siginfo_t last_signal;

void catch_signal(int signal, int flags);
sigset_t signal_set(int signal);
/* Both act on the calling thread. */
void block_signal(int signal);
void unblock_signal(int signal);
bool is_blocked(int signal);
bool is_pending(int signal);
/* Waits for a blocked signal and takes it. */
siginfo_t take_signal(int signal);
/* Raises SIGALRM at this interval, so that one is sure to land inside a blocking call. Zero ends it. */
void tick_every(int64_t interval);
