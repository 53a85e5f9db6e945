/*
 * Freezing the threads of a process that is about to die, for its core dump: Linux's coredump_wait(). A
 * frozen thread is THREAD_LOST, so nothing resumes it, and no hold waits for it. Only its process's death
 * ends that.
 */
#pragma once

#include "sentry/platform/thread.h"

/* Asks the thread to stop. Its call, if it is in one, must have been abandoned. */
void thread_begin_freeze(struct thread *thread);
/* Returns whether it has stopped by the deadline, and so has registers to read (inspect.h). */
bool thread_await_freeze(struct thread *thread, int64_t deadline);
void thread_finish_freeze(struct thread *thread);

/* Reads a frozen thread's memory. Returns the bytes before the first unreadable page, or -ESRCH if it died.
 */
ssize_t thread_read_frozen(const struct thread *thread, guest_address from, void *to, size_t size);

/* Lets a thread that was frozen at the delivery of a fatal signal take it. */
void thread_deliver_frozen(const struct thread *thread, int signal);
/* Has a thread that was frozen at the entry to a call end its process, as SECCOMP_RET_KILL_PROCESS does. */
void thread_kill_frozen_by_seccomp(const struct thread *thread);
