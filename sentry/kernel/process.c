#include "sentry/kernel/process.h"

#include <errno.h>
#include <string.h>

#include "base/memory.h"
#include "sentry/kernel/aio/context.h"
#include "sentry/kernel/coredump/child_status.h"
#include "sentry/kernel/coredump/coredump.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/ipc/semaphores.h"
#include "sentry/kernel/ipc/shared_memory.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/memory/policy.h"
#include "sentry/kernel/signals.h"
#include "sentry/kernel/step.h"
#include "sentry/kernel/time/timers.h"

struct kernel kernel = {.processes = LIST_INIT(kernel.processes)};

static struct map by_pid;
static struct list zombies = LIST_INIT(zombies);

struct process *process_get(struct process *process)
{
    process->references++;
    return process;
}

static void session_put(struct session *session)
{
    if (session && !--session->references)
        memory_free(session);
}

void process_put(struct process *process)
{
    if (!process || --process->references)
        return;
    session_put(process->session);
    creds_release(&process->last_creds);
    memory_free(process);
}

bool process_exists(const struct process *process)
{
    return !process->zombie || (!list_empty(&process->zombie_link) && !kill(process->host_pid, 0));
}

struct process *process_find_record(pid_t pid)
{
    return map_first(&by_pid, hash_number((uint64_t)pid), struct process, node);
}

struct process *process_find(pid_t pid)
{
    struct process *process = process_find_record(pid);
    return process && process_exists(process) ? process : NULL;
}

static void forget(struct process *zombie)
{
    map_remove(&by_pid, &zombie->node);
    list_remove(&zombie->link);
    list_remove(&zombie->zombie_link);
    process_set_parent(zombie, NULL, 0);
    kernel.zombie_count--;
    process_put(zombie);
}

void process_free_id(pid_t pid)
{
    struct process *stale = process_find_record(pid);
    if (stale && stale->zombie)
        forget(stale);
    /*
     * Checking two zombies for each new task keeps up with any rate of exits, long before the host reuses a
     * pid.
     */
    for (int i = 0; i < 2 && !list_empty(&zombies); i++) {
        struct process *zombie = container_of(zombies.next, struct process, zombie_link);
        list_remove(&zombie->zombie_link);
        list_append(&zombies, &zombie->zombie_link);
        if (!process_exists(zombie))
            forget(zombie);
    }
}

int process_start_session(struct process *process)
{
    struct session *session = memory_alloc(sizeof(*session));
    if (!session)
        return -ENOMEM;
    *session = (struct session){.references = 1, .id = process->pid};
    session_put(process->session);
    process->session = session;
    process->group = process->pid;
    process->left_terminal = false;
    return 0;
}

static void inherit(struct process *process, struct process *creator)
{
    process->group = creator->group;
    process->session = creator->session;
    process->session->references++;
    process->left_terminal = creator->left_terminal;
    process->dumpable = creator->dumpable;
    process->coredump_filter = creator->coredump_filter;
    process->oom_score_adjustment = creator->oom_score_adjustment;
    memcpy(process->limits, creator->limits, sizeof(process->limits));
    image_copy(&process->image, &creator->image);
    shared_memory_inherit(process, creator);
    memory_policies_inherit(process, creator);
    step_add_process(creator->step, process);
}

struct process *process_create(struct process *creator, pid_t pid, pid_t host_pid)
{
    struct process *process = memory_alloc(sizeof(*process));
    if (!process)
        return NULL;
    *process = (struct process){
        .pid = pid, .host_pid = host_pid, .references = 1, .dumpable = true, .coredump_filter = DUMP_DEFAULT};
    list_init(&process->tasks);
    list_init(&process->children);
    list_init(&process->tracees);
    list_init(&process->sibling);
    list_init(&process->zombie_link);
    list_init(&process->shared_memory);
    list_init(&process->semaphore_undos);
    wait_queue_init(&process->exit_queue);
    if (creator) {
        inherit(process, creator);
    } else if (process_start_session(process)) {
        memory_free(process);
        return NULL;
    }
    map_insert(&by_pid, &process->node, hash_number((uint64_t)pid));
    list_append(&kernel.processes, &process->link);
    return process;
}

void process_set_parent(struct process *process, struct process *parent, pid_t parent_tid)
{
    list_remove(&process->sibling);
    process->parent = parent;
    process->parent_tid = parent_tid;
    if (parent)
        list_append(&parent->children, &process->sibling);
    if (process->dumped_core)
        child_status_update_watch(parent);
}

/* Reparents the children in the sentry's records, as the host has already done in its own. */
static void hand_over_children(struct process *process)
{
    struct process *reaper = process->parent;
    while (reaper && !reaper->subreaper)
        reaper = reaper->parent;
    if (!reaper && process != kernel.init && !kernel.init->zombie)
        reaper = kernel.init;
    if (reaper && !list_empty(&process->children))
        signal_notify(reaper);
    list_for_each_safe (child, &process->children, struct process, sibling)
        process_set_parent(child, reaper, reaper ? reaper->pid : 0);
}

void process_exit(struct process *process)
{
    process->zombie = true;
    process->stopped = false;
    list_append(&zombies, &process->zombie_link);
    kernel.zombie_count++;
    timers_release(process);
    memory_policies_release(process);
    shared_memory_detach_all(process);
    semaphores_undo(process);
    aio_destroy_all(process);
    image_release(&process->image);
    step_remove_process(process);

    struct controlling_terminal *terminal = process->session->terminal;
    if (terminal && process->session->id == process->pid)
        terminal->leader_exited(terminal);
    hand_over_children(process);
    if (process->dumped_core)
        child_status_update_watch(process->parent);
    wait_queue_wake(&process->exit_queue, EVENTS_READABLE);
    if (process->parent)
        signal_notify(process->parent);
}

struct task *process_leader(const struct process *process)
{
    return list_first(&process->tasks, struct task, link);
}

const struct creds *process_creds(const struct process *process)
{
    return process->zombie ? &process->last_creds : &process_leader(process)->caller.creds;
}

const char *process_name(const struct process *process)
{
    return process->zombie ? process->last_name : process_leader(process)->name;
}

struct controlling_terminal *process_terminal(const struct process *process)
{
    return process->left_terminal ? NULL : process->session->terminal;
}

struct process *process_group_member(pid_t group)
{
    list_for_each (process, &kernel.processes, struct process, link)
        if (process->group == group && process_exists(process))
            return process;
    return NULL;
}

bool process_group_is_orphaned(pid_t group)
{
    list_for_each (process, &kernel.processes, struct process, link) {
        const struct process *parent = process->parent;
        if (process->group == group && !process->zombie && parent && parent->group != group &&
            parent->session == process->session)
            return false;
    }
    return true;
}
