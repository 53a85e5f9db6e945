/* What the tests of ptrace share. */
#pragma once

#include <sys/ptrace.h>

#include "tests/abi/support.h"

#define CALL_STOP (SIGTRAP | 0x80)
#define EVENT_STOP(event) (SIGTRAP | PTRACE_EVENT_##event << 8)

static inline long trace(int request, pid_t tid, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, (long)request, (long)tid, address, data);
}
#define TRACE(request, tid, address, data) \
    trace(PTRACE_##request, tid, (uintptr_t)(address), (uintptr_t)(data))

static inline int next_status(pid_t tid)
{
    int status;
    CHECK_EQ(TEMP_FAILURE_RETRY(waitpid(tid, &status, __WALL)), tid);
    return status;
}

/* The signal of the tracee's next stop, with its event in the next byte; or minus a status that is no stop.
 */
static inline int next_stop(pid_t tid)
{
    int status = next_status(tid);
    return WIFSTOPPED(status) ? status >> 8 : -status;
}

static inline int resume(int request, pid_t tid, int signal)
{
    CHECK_OK(trace(request, tid, 0, (uintptr_t)signal));
    return next_stop(tid);
}

static inline pid_t hold_with_options(pid_t child, unsigned options)
{
    CHECK_EQ(next_stop(child), SIGSTOP);
    CHECK_OK(TRACE(SETOPTIONS, child, 0, options | PTRACE_O_TRACESYSGOOD));
    return child;
}

/* A child that this process traces, stopped before the statements. */
#define TRACED(options, ...) \
    hold_with_options(SPAWN(CHECK_OK(TRACE(TRACEME, 0, 0, 0)); kill(getpid(), SIGSTOP); __VA_ARGS__), options)

static inline struct __ptrace_syscall_info call_info(pid_t tid)
{
    struct __ptrace_syscall_info info = {0};
    CHECK_OK(TRACE(GET_SYSCALL_INFO, tid, sizeof(info), &info));
    return info;
}

/* Runs the tracee to the entry of its next call with this number. */
static inline void run_to_call(pid_t tid, uint64_t number)
{
    do
        CHECK_EQ(resume(PTRACE_SYSCALL, tid, 0), CALL_STOP);
    while (call_info(tid).op != PTRACE_SYSCALL_INFO_ENTRY || call_info(tid).entry.nr != number);
}

/* From a call's entry, runs the tracee to its exit. Returns the result. */
static inline long finish_call(pid_t tid)
{
    CHECK_EQ(resume(PTRACE_SYSCALL, tid, 0), CALL_STOP);
    CHECK_EQ(call_info(tid).op, PTRACE_SYSCALL_INFO_EXIT);
    return call_info(tid).exit.rval;
}

static inline long event_message(pid_t tid)
{
    long message;
    CHECK_OK(TRACE(GETEVENTMSG, tid, 0, &message));
    return message;
}

static inline long peek(pid_t tid, const volatile void *address)
{
    long word;
    CHECK_OK(TRACE(PEEKDATA, tid, address, &word));
    return word;
}

static inline int open_memory(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/mem", pid);
    return open_path(path, O_RDWR);
}

static inline bool status_has(pid_t pid, const char *line)
{
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/status", pid);
    return strstr(contents(path), line);
}
