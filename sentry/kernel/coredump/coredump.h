/*
 * Core dumps. The host writes none: the sentry freezes the process before it takes a fatal signal, writes
 * `core` in its working directory through the VFS and with its credentials, and then lets it die. It writes a
 * piece at each turn of the loop, so other guests go on. Linux: fs/coredump.c.
 */
#pragma once

#include "sentry/kernel/task.h"

/* The bits of /proc/PID/coredump_filter. Those above them are for huge pages and DAX, which guests lack. */
enum {
    DUMP_ANONYMOUS_PRIVATE = 1 << 0,
    DUMP_ANONYMOUS_SHARED = 1 << 1,
    DUMP_FILE_PRIVATE = 1 << 2,
    DUMP_FILE_SHARED = 1 << 3,
    DUMP_ELF_HEADERS = 1 << 4,
    DUMP_DEFAULT = 0x33,
    DUMP_ALL = 0x1ff,
};

/* Where the task that causes the dump is stopped. */
enum core_cause {
    CORE_AT_SIGNAL, /* at the delivery of the signal */
    CORE_AT_CALL,   /* at the entry to a call for which its seccomp filter kills */
};

/*
 * Starts a dump, if the signal is going to kill the process and Linux would write one. Returns whether it
 * has: the threads are then THREAD_LOST, and the dump ends the process.
 */
bool coredump_begin(struct task *task, const siginfo_t *info, enum core_cause cause);

/* The task has exited. If it is being dumped, the file stays as far as it got. */
void coredump_note_exit(struct task *task);
