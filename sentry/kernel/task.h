/*
 * Tasks (threads) and processes. The host creates, schedules, signals and reaps them; the sentry keeps what
 * the host does not know or must not decide. Every `pid` and `tid` is the guest's own unless it says `host`.
 * Linux: struct task_struct, and struct signal_struct for a process.
 */
#pragma once

#include "base/loop.h"
#include "oci/ids.h"
#include "sentry/kernel/cache_policy.h"
#include "sentry/platform/thread.h"
#include "sentry/vfs/fd_table.h"

#define TASK_NAME_BYTES 16

/* What the kernel knows of a terminal. The terminal embeds it. */
struct controlling_terminal {
    dev_t device;
    pid_t foreground; /* a process group, or 0 */
    /* The leader of the session has exited. The terminal lets go of the session. */
    void (*leader_exited)(struct controlling_terminal *terminal);
};

struct session {
    unsigned references;
    pid_t id;
    struct controlling_terminal *terminal; /* set and cleared by the terminal */
};

/* The program that a process runs, and where its arguments are. */
struct image {
    struct file *executable; /* NULL before the first exec and in a zombie */
    struct guest_range arguments, environment;
    uint64_t auxv[64];
    size_t auxv_bytes;
    uint64_t since; /* files with a lower id were opened before the exec */
};

struct process {
    pid_t pid, host_pid;
    unsigned references;
    struct map_node node;
    struct list link;  /* in `kernel.processes` */
    struct list tasks; /* the leader first; empty in a zombie */

    struct process *parent; /* NULL for one that was started from outside */
    struct list children, sibling;
    pid_t parent_tid; /* the thread that made it */
    pid_t group;
    struct session *session;
    bool left_terminal; /* gave up the session's terminal with TIOCNOTTY */
    struct step *step;  /* see step.h; NULL in a zombie, and in a process that is in none */
    bool was_killed; /* a guest or the sentry has sent it SIGKILL, so the OOM killer is not its cause of death
                      */

    /*
     * The process has exited. The sentry does not see wait calls, so process_find() asks the host whether it
     * has been reaped too.
     */
    bool zombie;
    struct list zombie_link;
    int wait_status;
    /* The leader's, once it is a zombie. Use process_creds() and process_name(). */
    struct creds last_creds;
    char last_name[TASK_NAME_BYTES];

    bool stopped, has_execed, subreaper, dumpable;
    /* See coredump/coredump.h. */
    struct core_dump *core_dump; /* while it is being written */
    bool dumped_core;
    unsigned coredump_filter;
    struct range_policies *memory_policies; /* see memory/policy.h; may be NULL */
    int oom_score_adjustment;
    struct rlimit limits[RLIM_NLIMITS];
    struct io_counts exited_io; /* of its threads that have exited */
    struct image image;
    struct task *execing;
    struct wait_queue exit_queue;
    struct list tracees; /* of all its threads: see ptrace/tracee.h */

    /* Signals that the sentry sent, by number, whose siginfo is corrected on delivery. */
    uint64_t signals_from_kernel, signals_from_self;
    struct process_timers *timers;
    struct list shared_memory;   /* System V attachments */
    struct list semaphore_undos; /* System V adjustments */
};

/* What a call keeps from one run of its handler to the next. It is cleared when the call ends. */
struct call_state {
    size_t progress;           /* bytes moved, which an interrupted call returns in place of EINTR */
    int64_t deadline;          /* zero until task_deadline() sets it */
    guest_address signal_mask; /* to wait under, for ppoll and its kin */
    /* The handler's own. `release` is called when the call ends, however it ends. */
    void *data;
    void (*release)(void *data);
    /* Sees the result of a redirected call, and returns what the guest is to get: see task_pass_on(). */
    long (*conclude)(struct task *task, long result);

    struct {
        int fd;
        struct file *file;
    } held[2];
    long restart_code;
    int64_t retry_at;
    bool parked, uninterruptible;
    bool profile_passed; /* the seccomp profile has allowed it */
};

/* For time/cpu_recipient.h. */
struct cpu_share {
    int64_t time;        /* the thread's CPU time when it was last sampled */
    int64_t unsignalled; /* the part of that which no timer's signal has stood for */
    int busy_for;        /* expiries for which it is sampled though it does not run */
};

struct task {
    struct thread thread;
    struct caller caller;
    struct process *process;
    struct fd_table *files;
    pid_t tid;
    char name[TASK_NAME_BYTES];
    struct map_node node;
    struct list link; /* in the process's `tasks` */

    struct call_state state;
    struct list waits;
    struct list parked_link;
    struct loop_job rerun;
    struct timer timer;
    bool may_have_signal;
    struct task_cache cache;

    struct exec_plan *exec; /* from execve until the stub has loaded the program */
    struct tracee *tracee;  /* while a guest traces it */
    char *trace_line;
    int parent_death_signal;
    unsigned personality;
    uint64_t timer_slack, default_timer_slack; /* remembered, with no effect */
    int io_priority;
    uint16_t memory_policy;
    struct cpu_share cpu_share;
    struct io_counts io_counts;
    struct seccomp_filter *filter; /* the latest of its own (seccomp/filter.h), or NULL */
};

struct kernel {
    struct process *init;
    struct list processes; /* oldest first; may hold reaped zombies, which process_exists() tells */
    size_t task_count, zombie_count;
    uint64_t forks;
    pid_t last_pid;
    int fatal_signal; /* the fault that the first process was killed for */
    char hostname[65], domainname[65];
    struct oci_id_mappings uid_mappings, gid_mappings; /* only to show; empty for the identity */
};
extern struct kernel kernel;

/* What uname and /proc say of the kernel. */
#define KERNEL_RELEASE "6.1.0-csbx"
#define KERNEL_VERSION "#1 SMP csbx " CSBX_VERSION

/* The most tasks in a sandbox. */
#define KERNEL_MAX_TASKS 32768

/* NULL when the sentry is acting for itself, as it does while it builds the mounts. */
static inline struct task *task_of(struct caller *caller)
{
    return caller->is_task ? container_of(caller, struct task, caller) : NULL;
}

/* NULL if there is none. The pointers are good until the handler returns. */
struct task *task_find(pid_t tid);
struct process *process_find(pid_t pid);
/* Also finds a process that has just been reaped. */
struct process *process_find_record(pid_t pid);
/* False once the process has been reaped. Frees nothing, so it is safe in a walk over `kernel.processes`. */
bool process_exists(const struct process *process);

/* A reference keeps the structure, not the process. */
struct process *process_get(struct process *process);
void process_put(struct process *process);

/* NULL in a zombie. */
struct task *process_leader(const struct process *process);
const struct creds *process_creds(const struct process *process);
const char *process_name(const struct process *process);
/* NULL if it has none. */
struct controlling_terminal *process_terminal(const struct process *process);

/* Any member of the group, or NULL. */
struct process *process_group_member(pid_t group);
bool process_group_is_orphaned(pid_t group);

void task_add_io_counts(const struct task *task, struct io_counts *sum);

/* Linux's ptrace access check, by the file system ids: for the memory, descriptors and links in /proc. */
bool task_may_inspect(const struct task *task, const struct process *target);
/* The same by the real ids, for the calls that reach into another process. */
bool task_may_attach(const struct task *task, const struct process *target);
/* The same with one thread's credentials. */
bool task_may_trace(const struct task *task, const struct task *target);
