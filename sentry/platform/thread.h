/*
 * A guest thread, and how its system calls arrive and return: the counterpart of Linux's syscall entry and
 * exit code. Only the platform and the fast path know of ptrace, notifications and registers.
 *
 * Every guest thread is traced, for its lifecycle and its signals. A call arrives as a seccomp notification,
 * as a ptrace stop or through a slot (fastpath.h). The `call` callback then owns it, and ends it, at once or
 * later, with one of thread_return(), thread_continue(), thread_redirect() or thread_interrupt(). A call that
 * has to wait is "parked": the thread stays blocked while the sentry serves others.
 */
#pragma once

#include <sched.h>
#include <signal.h>

#include "base/list.h"
#include "base/map.h"
#include "sentry/arch/guest_memory.h"
#include "sentry/arch/registers.h"
#include "sentry/stub/protocol.h"

enum thread_state {
    THREAD_RUNNING,
    THREAD_NOTIFIED,    /* in a call, waiting for the reply to its notification; no signal wakes it */
    THREAD_POLLED,      /* in a call that was taken from its slot, and still in the stub */
    THREAD_STOPPED,     /* in a call, at its ptrace stop */
    THREAD_BORROWED,    /* in a call, stopped after an injected or refused one, and free for injections */
    THREAD_SLEEPING,    /* in a call, parked in a host sleep that signals do wake */
    THREAD_WAKING,      /* being brought out of that sleep to receive `result` */
    THREAD_INTERRUPTED, /* left its call for a signal, and may come back to it */
    THREAD_REDIRECTED,  /* running a host call whose end the sentry waits for */
    THREAD_LOST,        /* dead or dying; its exit is yet to be reported */
};

/*
 * The first half is for the message that carries an injected descriptor, and the second for the arguments
 * that the host shows after an exec.
 */
#define THREAD_SCRATCH_BYTES 256

struct thread_fast {
    struct space *space; /* NULL if it cannot have the fast path */
    struct list link;
    struct slot_record *slot;
    int calls;       /* that the fast path could have taken, up to when it gets a slot */
    bool is_earning; /* `calls` has been set back by what the next rewrite costs */
};

/* The kernel embeds one in each task. Outside this directory only the first four fields are for reading. */
struct thread {
    pid_t host_tid; /* in the sentry's pid namespace */
    struct call call;
    struct guest_memory memory;
    guest_address scratch; /* memory that the program does not use, for injected calls' arguments */

    struct map_node node;
    pid_t host_pid;                  /* its leader's tid */
    pid_t exec_tid;                  /* of a leader: the thread of its process that last began an exec */
    pid_t vfork_child, vfork_parent; /* the latter until the thread has memory of its own */
    guest_address stub_start;        /* the stub's entry point, which follows a call instruction */
    struct guest_range stub;         /* where its image is */
    bool loading;                    /* the stub is loading a program */
    bool watched;                    /* see watch.h */
    struct watch *watch;             /* from when it is first watched */
    enum thread_state state;
    uint64_t notification;
    registers registers; /* as the call found them, if it stopped */
    long result;
    uint64_t own_signal_mask; /* while `signals_held` */
    bool signals_held;
    bool in_group_stop;
    bool cloning;
    bool rewritten; /* the registers hold a call that is not the guest's own */
    bool idle;      /* stays at the end of its exec for good */
    bool signal_expected;
    bool may_ignore_faults; /* lasts through fork and exec, as SIG_IGN does */
    bool has_own_affinity, is_placed_here, takes_turns;
    unsigned char calls_in_turn;
    struct list narrowed_link;
    cpu_set_t own_processors; /* while it is in that list */
    int postponed_signal;     /* that it has stopped for while THREAD_POLLED */
    struct injected_fds *injected_fds;
    struct thread_fast fast;
    struct list held_link;
    int held_status; /* the stop that is left for platform_release() */
};

enum processor_supply {
    PROCESSORS_ONE, /* or a quota of less than two */
    PROCESSORS_BUSY,
    PROCESSORS_SPARE,
};

/* The platform's only way to call the kernel above it. sentry/boot/platform_callbacks.c fills it in. */
struct platform_callbacks {
    /* A call has arrived. `again` if it is the one that was interrupted, and no handler has run since. */
    void (*call)(struct thread *thread, bool again);
    /* A redirected call has ended. Returns its result, or in place of EINTR a restart code. */
    long (*returned)(struct thread *thread, long result);
    /* A signal took a sleeping thread out of its parked call. Returns the call's result or restart code. */
    long (*woken)(struct thread *thread);
    /*
     * An interrupted thread is about to take `signal`. Sets the call's result or restart code, and returns
     * whether that is the end of the call. With `signal` 0, a guest that traces the thread is about to see
     * it.
     */
    bool (*interrupted)(struct thread *thread, int signal, long *result);
    /* Turns what the host says of a signal that has arrived into what the guest is to see. */
    void (*describe_signal)(struct thread *thread, siginfo_t *info);
    /* A signal is about to be delivered. The callback may edit `info`. Returns false to discard it. */
    bool (*signalled)(struct thread *thread, siginfo_t *info);
    /* The thread has joined a group stop, or left one. */
    void (*job_changed)(struct thread *thread, bool stopped);
    /* `parent`'s clone made a thread, not running yet, with this guest tid. NULL has it killed. */
    struct thread *(*cloned)(struct thread *parent, pid_t tid, pid_t host_tid);
    /*
     * The stub's execveat has succeeded, and the other threads are gone. The host has left its arguments at
     * `host_stack`; the stack below `free_stack` is unused. Returns the stack pointer to start the stub with.
     */
    guest_address (*execed)(struct thread *thread, guest_address host_stack, guest_address free_stack);
    /* The thread is gone, with a wait status. The callback frees it. */
    void (*exited)(struct thread *thread, int status);
    /* The platform is about to kill the thread's process because of `cause`. `err` is 0 or -errno. */
    void (*failed)(struct thread *thread, const char *cause, int err);
    /* Zeroes each address that is not in a file's private, unwritable code. */
    void (*keep_program_code)(struct thread *thread, guest_address *addresses, size_t count);
    /* Whether a processor is free for spinning, if so many runnable threads share another. Never for none. */
    enum processor_supply (*processor_supply)(unsigned sharing);
    /* The thread is about to lose its slot, with all that its stub has done there. */
    void (*losing_slot)(struct thread *thread);
    /* Applies the writes that stubs have posted, and returns whether there were any. `last` as polling ends.
     */
    bool (*collect_posted)(bool last);
    /* The host is about to copy this many bytes to or from a guest. */
    void (*before_copy)(size_t bytes);
};

/* The stub has loaded the thread's program, and says where it is itself. */
void thread_note_stub(struct thread *thread, const struct stub_resident *resident);
/* The stub is about to start that program. */
void thread_note_loaded(struct thread *thread, guest_address entry, guest_address stack);
/* Its process is about to ignore SIGSEGV or SIGBUS. From now on the stub touches none of its memory. */
void thread_note_ignored_fault(struct thread *thread);
/* A signal has been queued for it, which its next call must not overtake. */
void thread_expect_signal(struct thread *thread);

void thread_return(struct thread *thread, long result);

/* Lets the host run the call as it is. Decide on registers only, never on guest memory. */
void thread_continue(struct thread *thread);
/* Lets the host run another call in its place, and reports its end. Needs thread_is_stopped(). */
void thread_redirect(struct thread *thread, const struct call *instead);
/* Interrupts a redirected call that is waiting, as a signal would. */
void thread_interrupt_host_call(struct thread *thread);
/*
 * The stub's execveat, to redirect to. `empty` is the address of a NUL byte. The host takes `argv` only to
 * show it in its own process list.
 */
struct call platform_exec_call(guest_address empty, guest_address argv);

/*
 * Has the thread run a short host-class or checked call now, and waits for its result. The thread stays in
 * its own call. Returns -ESRCH if the thread died, and -ERESTARTSYS if it has to repeat its parked call
 * first.
 */
long thread_inject(struct thread *thread, const struct call *call);
/*
 * Ends a call that the user's seccomp profile kills, on its arrival, as SECCOMP_RET_KILL_THREAD or
 * SECCOMP_RET_KILL_PROCESS does: by a SIGSYS that nothing stops.
 */
void thread_kill_by_seccomp(struct thread *thread, bool with_process);

/*
 * Parks a call that has to wait. With a `signal_mask`, which needs thread_is_stopped(), it waits under that
 * mask. Returns false if the thread cannot wait now, and has been made to repeat the call.
 */
bool thread_park(struct thread *thread, guest_address signal_mask);
/* Ends a parked call with a restart code, so that the thread takes its signals. */
void thread_interrupt(struct thread *thread, long restart_code);

/* After platform_hold(): has the thread stop before it runs any more of the guest's code. */
void thread_hold(struct thread *thread);
/*
 * While this is true, the parked call of a thread in a killable wait must be interrupted, or the thread would
 * never stop.
 */
bool platform_is_holding(void);

/* Returns 0 or -errno. */
int thread_set_affinity(struct thread *thread, const cpu_set_t *processors);

bool thread_is_stopped(const struct thread *thread);
/*
 * A thread whose notification has been received ignores all but fatal signals (WAIT_KILLABLE_RECV), so its
 * parked call must be interrupted explicitly, with thread_interrupt().
 */
bool thread_in_killable_wait(const struct thread *thread);
