/*
 * Linked into csbx-faulty, and into nothing that is installed. It counts the calls of calls.def in all of
 * csbx's processes, and fails one. CSBX_FAULT names the file that holds the plan.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* each_call.py has the same layout. */
struct plan {
    _Atomic int64_t calls_left; /* the call that takes it from 1 to 0 fails */
    int64_t code;
    char failed[32]; /* the function's name, with a "*" before it in the sentry */
    uint64_t caller; /* an address for addr2line */
};

static struct plan *plan;
static char variable[4096]; /* for the sentry, which otherwise gets no environment */

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker chooses these names
extern const char __executable_start[];

__attribute__((constructor)) static void map_plan(void)
{
    const char *path = getenv("CSBX_FAULT");
    if (!path)
        return;
    snprintf(variable, sizeof(variable), "CSBX_FAULT=%s", path);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (plan == MAP_FAILED)
        abort();
    close(fd);
}

/*
 * libseccomp does not survive a failed allocation, and filter_create sees to it that it meets none. So while
 * a filter exists, calls from the libraries, which are linked after this file, are spared.
 */
static bool filter_exists;

void *__real_seccomp_init(uint32_t action), *__wrap_seccomp_init(uint32_t action);
void __real_seccomp_release(void *filter), __wrap_seccomp_release(void *filter);

void *__wrap_seccomp_init(uint32_t action)
{
    filter_exists = true;
    return __real_seccomp_init(action);
}

void __wrap_seccomp_release(void *filter)
{
    __real_seccomp_release(filter);
    filter_exists = false;
}

static bool is_due(const char *name, const char *caller)
{
    bool spared = filter_exists && (uintptr_t)caller > (uintptr_t)__wrap_seccomp_init;
    if (!plan || spared || atomic_fetch_sub(&plan->calls_left, 1) != 1)
        return false;
    snprintf(plan->failed, sizeof(plan->failed), "%s%s",
             strcmp(program_invocation_name, "csbx-sentry") ? "" : "*", name);
    plan->caller = (uint64_t)(caller - __executable_start - 1);
    errno = strstr(name, "alloc") ? ENOMEM : (int)plan->code;
    return true;
}

__typeof__(execveat) __real_execveat, __wrap_execveat;

int __wrap_execveat(int fd, const char *path, char *const argv[], char *const environment[], int flags)
{
    if (is_due("execveat", __builtin_return_address(0)))
        return -1;
    bool is_sentry = plan && !strcmp(argv[0], "csbx-sentry");
    return __real_execveat(fd, path, argv, is_sentry ? (char *[]){variable, NULL} : environment, flags);
}

/* Every one of them takes only integers and pointers, and at most seven. */
#define FAIL(name, failure) \
    long __real_##name(long, long, long, long, long, long, long); \
    long __wrap_##name(long, long, long, long, long, long, long); \
    long __wrap_##name(long a, long b, long c, long d, long e, long f, long g) \
    { \
        return is_due(#name, __builtin_return_address(0)) ? (failure) : __real_##name(a, b, c, d, e, f, g); \
    }
#include "tests/faults/calls.def"
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
