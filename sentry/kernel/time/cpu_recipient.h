/*
 * Which thread takes the signal of a timer on a process's CPU time. Linux sends it from the tick of the
 * thread that is running (complete_signal() prefers `current`), and profilers depend on that. The sentry
 * polls such timers, so it shares their signals out by the CPU time that each thread has used.
 */
#pragma once

#include "sentry/kernel/task.h"

/*
 * The thread to send `signal` to, for a timer that has expired after `period` nanoseconds of CPU time. NULL
 * if the signal is to go to the process: it has one thread, none has run, or the one that has blocks it.
 */
struct task *cpu_recipient_choose(struct process *process, int signal, int64_t period);
