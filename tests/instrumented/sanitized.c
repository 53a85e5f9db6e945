/*
 * Linked into the sanitized csbx and its sentry. The sentry has no root to write a report in, so each of
 * the two programs maps one file as it starts.
 */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/buffer.h"
#include "base/fd.h"

/* The sanitizers' hooks, and the linker's names for a wrapped function. */
const char *address_options(void) __asm__("__asan_default_options");
const char *undefined_options(void) __asm__("__ubsan_default_options");
void record(const char *text) __asm__("__sanitizer_on_print");
int load_filter(const struct buffer *program, unsigned long flags) __asm__("__real_filter_load");
int load_wider_filter(const struct buffer *program, unsigned long flags) __asm__("__wrap_filter_load");

/* The file, which starts as zeroes. */
static struct {
    _Atomic uint64_t used;
    char text[];
} * reports;
static size_t room;

/* What the sanitizers call, beyond the filters of the sentry and the broker. */
static const uint32_t allowed[] = {
    SYS_sigaltstack, SYS_getpid, SYS_gettid, SYS_sched_yield, SYS_open,           SYS_readlink,
    SYS_stat,        SYS_pipe,   SYS_pipe2,  SYS_prctl,       SYS_rt_sigprocmask,
};

/*
 * Looking for leaks takes ptrace and /proc, and naming functions takes the program's file. In taking down a
 * signal stack, ASan trips over the marks that a cancelled thread has left on its own.
 */
const char *address_options(void)
{
    return "detect_leaks=0:symbolize=0:color=never:disable_coredump=0:quarantine_size_mb=32:use_sigaltstack="
           "0";
}

const char *undefined_options(void)
{
    return "print_stacktrace=1:symbolize=0:color=never:disable_coredump=0";
}

__attribute__((constructor)) static void map_reports(void)
{
    struct stat status;
    AUTO_CLOSE int fd = open(SANITIZER_REPORTS, O_RDWR | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) || (size_t)status.st_size <= sizeof(*reports))
        return;
    reports = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (reports == MAP_FAILED)
        abort();
    room = (size_t)status.st_size - sizeof(*reports);
}

/* It runs in the middle of a report, so it calls nothing that a sanitizer watches. */
__attribute__((no_sanitize("address", "undefined"))) void record(const char *text)
{
    for (; room && *text; text++) {
        uint64_t at = reports->used++;
        if (at < room)
            reports->text[at] = *text;
    }
}

/* Guests' filters are not loaded this way, and so stay as they are. */
int load_wider_filter(const struct buffer *program, unsigned long flags)
{
    if (flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)
        return load_filter(program, flags);
    AUTO_BUFFER struct buffer wider = BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter));
    for (size_t i = 0; i < ARRAY_SIZE(allowed); i++) {
        const struct sock_filter test[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, allowed[i], 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        };
        buffer_append(&wider, test, sizeof(test));
    }
    buffer_append(&wider, program->data, program->size);

    /* A fault that is blocked kills with no report. */
    sigset_t faults;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigprocmask(SIG_UNBLOCK, &faults, NULL);
    return load_filter(&wider, flags);
}
