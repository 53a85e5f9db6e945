/*
 * What the files of sentry/platform and sentry/fastpath share; thread.h has the model. The kernel owns each
 * `struct thread`, and `platform.threads` only finds one by its host tid.
 */
#pragma once

#include <sys/ptrace.h>

#include "sentry/platform/platform.h"

/* Linux's codes for an interrupted call: from ERESTARTSYS to ERESTARTNOHAND. */
#define RESTART_IF_ALLOWED (-512)
#define RESTART_ALWAYS (-513)
#define RESTART_IF_UNHANDLED (-514)

/* The stop signal at the entry to and the exit from a call. */
#define SYSCALL_STOP (SIGTRAP | 0x80)

static inline bool is_restart_code(long result)
{
    return result <= RESTART_IF_ALLOWED && result >= RESTART_IF_UNHANDLED;
}

struct platform {
    struct platform_options options;
    const struct platform_callbacks *callbacks;
    struct map threads;
    size_t cloning; /* threads that may be about to report a child */
    pid_t spawner;  /* 0 once it has died */
    bool holding;
};
extern struct platform platform;

/* thread.c */
struct thread *thread_find(pid_t host_tid);
void thread_register(struct thread *thread, pid_t host_tid, pid_t host_pid);
/* The thread has taken over its leader's tid in an exec. */
void thread_renumber(struct thread *thread, pid_t host_pid);
void thread_unregister(struct thread *thread);
void thread_set_cloning(struct thread *thread, bool cloning);
/* A call has arrived, and leaves the thread in `state`. */
void thread_enter_call(struct thread *thread, const struct call *call, enum thread_state state);
/* The host has reported this event, which will be handled later. */
void thread_note_event(pid_t host_tid, int status);
/* Kills the thread's process for a failure of the platform's own, which the `failed` callback reports. */
void thread_kill_for(pid_t host_tid, const char *cause, int err);
/* Makes a request of a stopped tracee. If that fails, the tracee has been killed, or is now. */
bool trace_or_kill(enum __ptrace_request request, pid_t host_tid, uintptr_t address, void *data);
/* The same, and marks the thread lost if it fails. */
bool thread_ptrace(struct thread *thread, enum __ptrace_request request, uintptr_t address, void *data);
/* Lets a stopped thread run, with PTRACE_CONT or PTRACE_SYSCALL. Returns as thread_ptrace() does. */
bool thread_resume(struct thread *thread, enum __ptrace_request request, int signal);
/* The same with any request, and with no regard to whether the thread is watched. */
bool thread_run(struct thread *thread, enum __ptrace_request request, int signal);
/* At a stop: gives the thread its own registers back, with this result or restart code. */
void thread_set_result(struct thread *thread, long result);
/*
 * Whether a call that arrives is the sleep of a parked one, and not the guest's own. The host restarts that
 * sleep if a signal wakes the thread and a sibling takes it, and under --strict the filter then sends it.
 */
bool thread_restarts_sleep(const struct thread *thread, long number);
/* Ends the real call of a stub whose call has been answered already, and leaves the thread's state alone. */
void thread_repeat_result(struct thread *thread, enum thread_state arrival, long result);

/* notify.c */
void notify_start(int listener);
void notify_listen(bool listening);
void notify_reply(struct thread *thread, long result);
void notify_continue(struct thread *thread);
/*
 * While the loop does not listen: takes the thread's notification. Returns false if the thread stops first.
 */
bool notify_await(struct thread *thread);
/* Installs `fd` in the thread's host table. Returns whether that worked. */
bool notify_add_fd(struct thread *thread, int fd, int number);

/* events.c */
int events_start(void);
/* Waits for this thread's next stop, and keeps other events for later. Returns its status, or -1 if dead. */
int events_await_stop(pid_t host_tid);
/* Keeps the first stop of a thread that no parent has claimed yet, for events_await_stop(). */
void events_hold_unclaimed(pid_t host_tid, int status);
/* Kills the unclaimed threads, once no parent is left that could claim them. */
void events_kill_unclaimed(void);
/* Waits until the thread has some event, and leaves that for later. Returns false at the deadline. */
bool events_await_any(pid_t host_tid, int64_t deadline);

/* placement.c */
enum place {
    PLACE_ANYWHERE,
    PLACE_HERE,
    PLACE_ELSEWHERE,
};

void placement_init(void);
/*
 * Narrow the thread's affinity before waking it, and restore it after, which spares one that is followed or
 * is cloning. Both are harmless when repeated.
 */
void placement_narrow(struct thread *thread, enum place place);
void placement_restore(struct thread *thread);
void placement_restore_all(void);
void placement_inherit(struct thread *child, const struct thread *parent);
/* Pins the sentry to its present processor, or unpins it. Returns whether it was pinned before. */
bool placement_pin_sentry(bool wanted);

/* scheduling_hints.c */
void scheduling_hints_arrived(struct thread *thread);
void scheduling_hints_waits(struct thread *thread);
void scheduling_hints_ended(const struct thread *thread);
void scheduling_hints_forked(const struct thread *parent, const struct thread *child);
/* The thread is about to run. Returns where it should. */
enum place scheduling_hints_release(const struct thread *thread);
/* A call has been taken from the slot of a thread on another processor. */
void scheduling_hints_polled(const struct thread *thread);
/*
 * Call when a ptrace stop is likely to come next. Returns whether the sentry stays on this processor to wait
 * for it.
 */
bool scheduling_hints_follow(void);
/* Whether the thread stays on that processor too: the one that runs, or its parent, which waits for it. */
bool scheduling_hints_is_followed(const struct thread *thread);

/* tracer.c */
/* Acts on a stop or an exit, with its wait status. */
void tracer_handle_event(pid_t host_tid, int status);
/* Goes on from the stop for `postponed_signal`, if the thread is at one. */
void tracer_resume_postponed(struct thread *thread);
/* These three act at a stop, and leave the thread there. The first takes it out of a parked call's sleep. */
void tracer_leave_sleep(struct thread *thread);
void tracer_end_redirected_call(struct thread *thread);
/* Decides what becomes of the thread's call, if it is in one, now that it is to take `signal` (or none). */
void tracer_settle_call(struct thread *thread, int signal);
/* At the stop for a signal, whose siginfo may have been `edited`. Returns the signal to resume with, or 0. */
int tracer_prepare_delivery(struct thread *thread, siginfo_t *info, bool edited);

/* inject.c */
/* Returns the status of the thread's next stop, or -1 if it has died. */
int inject_await_stop(struct thread *thread);
/* Has a THREAD_BORROWED thread make a call that notifies, in order to install `fd` at `number`. */
bool inject_add_fd(struct thread *thread, int fd, int number);
/* Makes a thread that is in a call THREAD_BORROWED, as an injected call does. Returns false if it died. */
bool inject_borrow(struct thread *thread);
/* Lets a borrowed thread go, in `state`, to make its call again. */
void inject_repeat_call(struct thread *thread, enum thread_state state);
/* Gives a borrowed thread its signal mask back and lets it go, with registers that are already set. */
void inject_release(struct thread *thread);

/* fd_injection.c */
int fd_injection_init(const int sockets[2]);
void fd_injection_inherit(struct thread *child, const struct thread *parent, bool shares_table);
void fd_injection_reset(struct thread *thread);
void fd_injection_release(struct thread *thread);
/* Would thread_revoke_fd() have anything to do? */
bool fd_injection_must_close(const struct thread *thread, int number);
