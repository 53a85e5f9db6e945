/*
 * Resource limits, priorities and scheduling. The sentry checks the caller's right and then tells the host.
 */
#include <linux/sched.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/limits/rlimits.h"
#include "sentry/platform/platform.h"
#include "sentry/syscalls/handlers.h"

#define MAX_REAL_TIME_PRIORITY 99
#define IO_CLASS_SHIFT 13

static bool may_change_limits(const struct task *task, const struct process *target)
{
    const struct creds *own = &task->caller.creds, *theirs = process_creds(target);
    return task->process == target || creds_capable(own, CAP_SYS_RESOURCE) ||
           (ids_are_all(&theirs->user, own->user.real) && ids_are_all(&theirs->group, own->group.real));
}

static long exchange_limit(struct task *task, pid_t pid, unsigned resource, guest_address from,
                           guest_address to)
{
    struct rlimit wanted;
    if (from && task_read(task, from, &wanted, sizeof(wanted)))
        return -EFAULT;
    struct process *process = process_for_id(task, pid);
    if (!process || !may_change_limits(task, process))
        return process ? -EPERM : -ESRCH;
    if (resource >= RLIM_NLIMITS || (from && wanted.rlim_cur > wanted.rlim_max))
        return -EINVAL;
    struct rlimit before = process->limits[resource];
    if (from &&
        ((resource == RLIMIT_NOFILE && wanted.rlim_max > FD_TABLE_MAX) ||
         (wanted.rlim_max > before.rlim_max && !creds_capable(&task->caller.creds, CAP_SYS_RESOURCE))))
        return -EPERM;
    int err = from ? process_set_limit(process, (int)resource, wanted) : 0;
    return err ? err : task_write_optional(task, to, &before, sizeof(before));
}

long sys_prlimit64(struct task *task, const struct call *call)
{
    return exchange_limit(task, call->arg[0], call->arg[1], call->arg[2], call->arg[3]);
}

long sys_getrlimit(struct task *task, const struct call *call)
{
    return exchange_limit(task, 0, call->arg[0], 0, call->arg[1]) ?: call->arg[1] ? 0 : -EFAULT;
}

long sys_setrlimit(struct task *task, const struct call *call)
{
    return call->arg[1] ? exchange_limit(task, 0, call->arg[0], call->arg[1], 0) : -EFAULT;
}

static int check_may_schedule(const struct task *task, const struct task *target)
{
    const struct creds *own = &task->caller.creds, *theirs = &target->caller.creds;
    bool same_user =
        own->user.effective == theirs->user.real || own->user.effective == theirs->user.effective;
    return creds_capable(own, CAP_SYS_NICE) || (same_user && !(theirs->permitted & ~own->permitted)) ? 0
                                                                                                     : -EPERM;
}

static bool is_selected(const struct task *task, const struct task *target, int which, int who)
{
    if (which == PRIO_PROCESS)
        return target->tid == (who ? who : task->tid);
    if (which == PRIO_PGRP)
        return target->process->group == (who ? who : task->process->group);
    return target->caller.creds.user.real == (who ? (uid_t)who : task->caller.creds.user.real);
}

/*
 * Calls `action` for each task that `which` and `who` select. Returns an error if any gave one, else the
 * largest result.
 */
static long for_selected(struct task *task, int which, int who,
                         long (*action)(struct task *, struct task *, int), int value)
{
    if (which != PRIO_PROCESS && which != PRIO_PGRP && which != PRIO_USER)
        return -EINVAL;
    long maximum = -ESRCH, err = 0;
    list_for_each (process, &kernel.processes, struct process, link) {
        list_for_each (target, &process->tasks, struct task, link) {
            long result = is_selected(task, target, which, who) ? action(task, target, value) : -ESRCH;
            maximum = result >= 0 ? MAX(maximum, result) : maximum;
            err = result < 0 && result != -ESRCH ? result : err;
        }
    }
    return err ? err : maximum;
}

static long get_priority(struct task *task, struct task *target, int unused)
{
    return errno_result(syscall(SYS_getpriority, PRIO_PROCESS, target->thread.host_tid));
}

/* The host refuses to raise a priority, since neither the guests nor the sentry have CAP_SYS_NICE there. */
static long set_priority(struct task *task, struct task *target, int nice)
{
    int err = check_may_schedule(task, target);
    return err ? err : errno_result(setpriority(PRIO_PROCESS, (id_t)target->thread.host_tid, nice));
}

long sys_getpriority(struct task *task, const struct call *call)
{
    return for_selected(task, call->arg[0], call->arg[1], get_priority, 0);
}

long sys_setpriority(struct task *task, const struct call *call)
{
    return for_selected(task, call->arg[0], call->arg[1], set_priority, call->arg[2]);
}

static long get_io_priority(struct task *task, struct task *target, int unused)
{
    return target->io_priority;
}

static long set_io_priority(struct task *task, struct task *target, int priority)
{
    int err = check_may_schedule(task, target);
    if (!err)
        target->io_priority = priority;
    return err;
}

/* These count their kinds of selection from 1. */
long sys_ioprio_get(struct task *task, const struct call *call)
{
    return for_selected(task, (int)(call->arg[0] - 1), call->arg[1], get_io_priority, 0);
}

long sys_ioprio_set(struct task *task, const struct call *call)
{
    enum {
        NONE,
        REAL_TIME,
        BEST_EFFORT,
        IDLE,
        LEVELS = 8
    };
    unsigned priority = (uint16_t)call->arg[2], class = priority >> IO_CLASS_SHIFT,
             level = priority % (1 << IO_CLASS_SHIFT);
    if (class > IDLE || (class != IDLE && level >= (class == NONE ? 1 : LEVELS)))
        return -EINVAL;
    if (class == REAL_TIME && !creds_capable(&task->caller.creds, CAP_SYS_NICE))
        return -EPERM;
    return for_selected(task, (int)(call->arg[0] - 1), call->arg[1], set_io_priority, (int)priority);
}

static int find_target(struct task *task, pid_t tid, struct task **out)
{
    *out = tid ? task_find(tid) : task;
    return *out ? 0 : tid < 0 ? -EINVAL : -ESRCH;
}

long sys_sched_getaffinity(struct task *task, const struct call *call)
{
    cpu_set_t cpus = {0};
    struct task *target;
    unsigned room = call->arg[1];
    if (room % sizeof(long))
        return -EINVAL;
    bool found = !find_target(task, call->arg[0], &target);
    platform_regain_processors();
    long size = errno_result(
        syscall(SYS_sched_getaffinity, found ? target->thread.host_tid : 0, MIN(room, sizeof(cpus)), &cpus));
    if (size < 0 || !found)
        return size < 0 ? size : -ESRCH;
    resource_limits_narrow_cpus(&cpus);
    return task_write(task, call->arg[2], &cpus, (size_t)size) ?: size;
}

long sys_sched_setaffinity(struct task *task, const struct call *call)
{
    cpu_set_t cpus = {0};
    struct task *target;
    if (task_read(task, call->arg[2], &cpus, MIN((unsigned)call->arg[1], sizeof(cpus))))
        return -EFAULT;
    if (find_target(task, call->arg[0], &target))
        return -ESRCH;
    /*
     * Asking for all the processors that are shown means all of the host's, or every sandbox with a quota
     * would crowd onto the first few.
     */
    if (resource_limits_has_cpu_quota() && CPU_EQUAL(&cpus, resource_limits_cpus()))
        memset(&cpus, 0xff, sizeof(cpus));
    int err = check_may_schedule(task, target);
    return err ? err : thread_set_affinity(&target->thread, &cpus);
}

long sys_sched_getscheduler(struct task *task, const struct call *call)
{
    struct task *target;
    int err = find_target(task, call->arg[0], &target);
    return err ? err : errno_result(sched_getscheduler(target->thread.host_tid));
}

static long max_priority(int policy)
{
    if (policy == SCHED_FIFO || policy == SCHED_RR)
        return MAX_REAL_TIME_PRIORITY;
    return policy == SCHED_OTHER || policy == SCHED_BATCH || policy == SCHED_IDLE || policy == SCHED_DEADLINE
               ? 0
               : -EINVAL;
}

/* A negative `policy` keeps the present one. */
static long set_scheduler(struct task *task, pid_t tid, int policy, guest_address from)
{
    struct sched_param parameters;
    struct task *target;
    int err = !from || tid < 0 ? -EINVAL : task_read(task, from, &parameters, sizeof(parameters));
    if (!err)
        err = find_target(task, tid, &target);
    if (err)
        return err;
    long maximum = policy < 0 ? 0 : max_priority(policy & ~SCHED_RESET_ON_FORK);
    if (parameters.sched_priority < MIN(maximum, 1) || parameters.sched_priority > maximum || maximum < 0)
        return -EINVAL;
    err = maximum ? -EPERM : check_may_schedule(task, target);
    /* The host takes a change of policy only from the same user. The policy is in a register. */
    return err || policy < 0 ? err : task_pass_on(task, NULL);
}

long sys_sched_setscheduler(struct task *task, const struct call *call)
{
    return (int)call->arg[1] < 0 ? -EINVAL : set_scheduler(task, call->arg[0], call->arg[1], call->arg[2]);
}

long sys_sched_setparam(struct task *task, const struct call *call)
{
    return set_scheduler(task, call->arg[0], -1, call->arg[1]);
}

/* No guest has a real-time policy, and the others have no priority and no fixed slice. */
long sys_sched_getparam(struct task *task, const struct call *call)
{
    struct task *target;
    int err = call->arg[1] ? find_target(task, call->arg[0], &target) : -EINVAL;
    return err ? err : task_write(task, call->arg[1], &(struct sched_param){0}, sizeof(struct sched_param));
}

/* Linux's struct sched_attr, whose header conflicts with the C library's. */
struct scheduling_attributes {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
    uint32_t min_utilization, max_utilization; /* not in the first version */
};

#define FIRST_ATTRIBUTES_BYTES offsetof(struct scheduling_attributes, min_utilization)

long sys_sched_getattr(struct task *task, const struct call *call)
{
    struct task *target;
    unsigned room = call->arg[2];
    if (!call->arg[1] || room < FIRST_ATTRIBUTES_BYTES || room > PAGE_BYTES || (unsigned)call->arg[3])
        return -EINVAL;
    int err = find_target(task, call->arg[0], &target);
    if (err)
        return err;
    long policy = errno_result(sched_getscheduler(target->thread.host_tid));
    long priority = get_priority(task, target, 0);
    if (policy < 0 || priority < 0)
        return MIN(policy, priority);
    const struct scheduling_attributes attributes = {
        .size = MIN(room, sizeof(attributes)),
        .policy = (uint32_t)policy & ~SCHED_RESET_ON_FORK,
        .flags = policy & SCHED_RESET_ON_FORK ? SCHED_FLAG_RESET_ON_FORK : 0,
        .nice = NZERO - (int)priority,
    };
    return task_write(task, call->arg[1], &attributes, attributes.size);
}

/* A structure of a later version passes if what was added is zero. */
static int read_attributes(struct task *task, guest_address from, struct scheduling_attributes *out)
{
    char bytes[PAGE_BYTES] = {0};
    uint32_t size;
    if (task_read(task, from, &size, sizeof(size)))
        return -EFAULT;
    size = size ?: FIRST_ATTRIBUTES_BYTES;
    bool is_known = size >= FIRST_ATTRIBUTES_BYTES && size <= sizeof(bytes);
    if (is_known && task_read(task, from, bytes, size))
        return -EFAULT;
    for (size_t i = sizeof(*out); is_known && i < size; i++)
        is_known = !bytes[i];
    if (!is_known) {
        task_write(task, from, &(uint32_t){sizeof(*out)}, sizeof(size));
        return -E2BIG;
    }
    memcpy(out, bytes, sizeof(*out));
    return (int)out->policy < 0 || (out->flags & SCHED_FLAG_UTIL_CLAMP && size < sizeof(*out)) ? -EINVAL : 0;
}

static int check_attributes(const struct scheduling_attributes *wanted)
{
    long maximum = max_priority((int)wanted->policy);
    if (wanted->flags & ~(uint64_t)SCHED_FLAG_ALL || maximum < 0 || wanted->priority > maximum ||
        wanted->priority < MIN(maximum, 1))
        return -EINVAL;
    if (wanted->policy == SCHED_DEADLINE)
        return wanted->deadline && wanted->runtime && wanted->runtime <= wanted->deadline ? -EPERM : -EINVAL;
    if (maximum)
        return -EPERM;
    /* As on a kernel without CONFIG_UCLAMP_TASK. */
    return wanted->flags & SCHED_FLAG_UTIL_CLAMP ? -EOPNOTSUPP : 0;
}

/* The host takes a change of policy only from the same user, so the caller makes that call. */
static long change_policy(struct task *task, const struct task *target, int policy)
{
    guest_address parameters = task->thread.scratch;
    const struct call change = {
        SYS_sched_setscheduler, {(uint64_t)target->tid, (uint64_t)policy, parameters}, 0};
    int err = task_write(task, parameters, &(struct sched_param){0}, sizeof(struct sched_param));
    return err ? err : thread_inject(&task->thread, &change);
}

long sys_sched_setattr(struct task *task, const struct call *call)
{
    struct scheduling_attributes wanted;
    struct task *target;
    if (!call->arg[1] || (pid_t)call->arg[0] < 0 || (unsigned)call->arg[2])
        return -EINVAL;
    long err = read_attributes(task, call->arg[1], &wanted);
    if (!err)
        err = find_target(task, call->arg[0], &target);
    if (err)
        return err;
    int present = sched_getscheduler(target->thread.host_tid);
    int policy = (int)wanted.policy | (wanted.flags & SCHED_FLAG_RESET_ON_FORK ? SCHED_RESET_ON_FORK : 0);
    if (wanted.flags & SCHED_FLAG_KEEP_POLICY) {
        policy = present;
        wanted.policy = (uint32_t)present & ~SCHED_RESET_ON_FORK;
    }
    err = check_attributes(&wanted) ?: check_may_schedule(task, target);
    if (err || wanted.flags & SCHED_FLAG_KEEP_PARAMS)
        return err;
    if (wanted.policy != SCHED_IDLE && set_priority(task, target, wanted.nice))
        return -EPERM;
    return policy == present ? 0 : change_policy(task, target, policy);
}

long sys_sched_rr_get_interval(struct task *task, const struct call *call)
{
    struct task *target;
    int err = find_target(task, call->arg[0], &target);
    return err ? err : task_write(task, call->arg[1], &(struct timespec){0}, sizeof(struct timespec));
}

long sys_sched_get_priority_max(struct task *task, const struct call *call)
{
    return max_priority(call->arg[0]);
}

long sys_sched_get_priority_min(struct task *task, const struct call *call)
{
    long maximum = max_priority(call->arg[0]);
    return MIN(maximum, 1);
}

long sys_getcpu(struct task *task, const struct call *call)
{
    uint64_t cpu;
    host_read_stat_fields(task->process->pid, task->tid, STAT_FIELD_PROCESSOR, &cpu, 1);
    int err = task_write_optional(task, call->arg[0], &(unsigned){(unsigned)cpu}, sizeof(unsigned));
    return err ? err : task_write_optional(task, call->arg[1], &(unsigned){0}, sizeof(unsigned));
}
