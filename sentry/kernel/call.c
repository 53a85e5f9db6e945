#include "sentry/kernel/call.h"

#include <errno.h>

#include "base/memory.h"
#include "sentry/kernel/callbacks.h"
#include "sentry/kernel/exec/exec.h"
#include "sentry/kernel/host_view.h"
#include "sentry/kernel/signals.h"
#include "sentry/platform/watch.h"

/*
 * Some signals come from the host without the sentry's knowledge, so parked tasks are polled for them, this
 * often and this many at a time. Most such signals follow from something that a guest did, so the interval
 * grows while all guests are idle.
 */
#define SWEEP_INTERVAL (500 * MILLISECOND)
#define IDLE_SWEEP_INTERVAL (4 * SECOND)
#define SWEEP_BATCH 128

struct task_wait {
    struct waiter waiter;
    struct list link;
    struct task *task;
    struct file *file;
};

static struct list parked_tasks = LIST_INIT(parked_tasks);
static struct timer sweeper;
static int64_t sweep_interval = SWEEP_INTERVAL;

void call_wake(struct task *task)
{
    if (task->state.parked)
        loop_defer(&task->rerun);
}

static void wake_waiter(struct waiter *waiter, uint32_t events)
{
    call_wake(container_of(waiter, struct task_wait, waiter)->task);
}

static long add_wait(struct task *task, struct wait_queue *queue, struct file *file, uint32_t events,
                     long code)
{
    struct task_wait *wait = memory_alloc_raw(sizeof(*wait));
    if (!wait)
        return -ENOMEM;
    *wait = (struct task_wait){
        {.events = events, .wake = wake_waiter}, .task = task, .file = file ? file_get(file) : NULL};
    list_init(&wait->waiter.link);
    if (queue)
        wait_queue_add(queue, &wait->waiter);
    list_append(&task->waits, &wait->link);
    return code;
}

long task_wait(struct task *task, struct wait_queue *queue, uint32_t events, long restart_code)
{
    return add_wait(task, queue, NULL, events, restart_code);
}

long task_wait_file(struct task *task, struct file *file, uint32_t events, long restart_code)
{
    return add_wait(task, file->queue, file, events, restart_code);
}

int64_t task_deadline(struct task *task, int64_t timeout)
{
    int64_t now = clock_now();
    if (!task->state.deadline)
        task->state.deadline = time_add(now, timeout);
    return task->state.deadline == TIME_NEVER ? TIME_NEVER : MAX(task->state.deadline - now, 0);
}

void task_retry_after(struct task *task, int64_t delay)
{
    task->state.retry_at = clock_now() + delay;
}

static void unpark(struct task *task)
{
    task->state.parked = task->state.uninterruptible = false;
    task->state.retry_at = 0;
    list_remove(&task->parked_link);
    loop_cancel(&task->rerun);
    loop_disarm(&task->timer);
    list_for_each_safe (wait, &task->waits, struct task_wait, link) {
        waiter_remove(&wait->waiter);
        file_put(wait->file);
        memory_free(wait);
    }
    list_init(&task->waits);
}

static void note_activity(void)
{
    if (sweep_interval == SWEEP_INTERVAL)
        return;
    sweep_interval = SWEEP_INTERVAL;
    if (sweeper.armed)
        loop_arm(&sweeper, MIN(sweeper.deadline, clock_now() + sweep_interval));
}

void call_abandon(struct task *task)
{
    note_activity();
    unpark(task);
    struct call_state state = task->state;
    task->state = (struct call_state){0};
    if (state.release)
        state.release(state.data);
    for (size_t i = 0; i < ARRAY_SIZE(state.held); i++)
        file_put(state.held[i].file);
}

static void finish(struct task *task, long result)
{
    if (kernel_callbacks->call_finished)
        kernel_callbacks->call_finished(task, result);
    call_abandon(task);
}

static void sweep(struct timer *timer)
{
    const struct list *last = parked_tasks.previous;
    for (int done = 0; done < SWEEP_BATCH && !list_empty(&parked_tasks); done++) {
        struct task *task = container_of(parked_tasks.next, struct task, parked_link);
        list_remove(&task->parked_link);
        list_append(&parked_tasks, &task->parked_link);
        if (thread_in_killable_wait(&task->thread) && signal_is_due(task))
            signal_notify_task(task);
        if (&task->parked_link == last) {
            sweep_interval = MIN(2 * sweep_interval, IDLE_SWEEP_INTERVAL);
            break;
        }
    }
    if (!list_empty(&parked_tasks))
        loop_arm(timer, clock_now() + sweep_interval);
}

static void stay_parked(struct task *task)
{
    const struct call_state *state = &task->state;
    task->state.parked = true;
    list_append(&parked_tasks, &task->parked_link);
    if (state->deadline || state->retry_at)
        loop_arm(&task->timer, MIN(state->deadline ?: TIME_NEVER, state->retry_at ?: TIME_NEVER));
    sweeper.expire = sweep;
    if (!sweeper.armed)
        loop_arm(&sweeper, clock_now() + SWEEP_INTERVAL);
}

static bool has_to_leave_call(struct task *task)
{
    if (!thread_in_killable_wait(&task->thread))
        return false;
    if (platform_is_holding() || (task->tracee && thread_has_trap_request(&task->thread)))
        return true;
    if (!task->may_have_signal)
        return false;
    task->may_have_signal = false;
    return signal_is_due(task);
}

static void park(struct task *task, long restart_code)
{
    struct call_state *state = &task->state;
    bool waits_for_nothing = list_empty(&task->waits) && !state->deadline && !state->retry_at;
    state->restart_code = restart_code;
    if (!thread_park(&task->thread, state->signal_mask)) {
        unpark(task);
    } else if (waits_for_nothing || has_to_leave_call(task)) {
        unpark(task);
        thread_interrupt(&task->thread, restart_code);
    } else {
        stay_parked(task);
    }
}

void call_interrupt(struct task *task)
{
    if (!task->state.parked || task->state.uninterruptible || !thread_in_killable_wait(&task->thread))
        return;
    unpark(task);
    thread_interrupt(&task->thread, task->state.restart_code);
}

/*
 * The host is about to kill this task for a sibling's exec, and may already have given its tid to that one.
 */
static bool is_doomed(const struct task *task)
{
    return task->process->execing && task->process->execing != task;
}

static long run_handler(struct task *task)
{
    unpark(task);
    caller_begin(&task->caller);
    long result = kernel_callbacks->run_call(task);
    task->caller.call.began = 0;
    return result;
}

static void run(struct task *task)
{
    if (is_doomed(task)) {
        task->state.parked = task->state.uninterruptible = true;
        return;
    }
    long result = run_handler(task);
    if (call_is_waiting(result)) {
        park(task, result);
    } else if (result == CALL_UNINTERRUPTIBLE) {
        task->state.uninterruptible = true;
        stay_parked(task);
    } else if (result == CALL_PASSED_ON && task->state.conclude) {
        loop_arm(&task->timer, task->state.deadline ?: TIME_NEVER);
    } else if (result == CALL_PASSED_ON) {
        call_abandon(task);
    } else {
        /*
         * The call's files are released before the reply, so that the guest finds a file closed, and its
         * locks gone, once close returns.
         */
        finish(task, result);
        stub_cache_end_call(task, result);
        thread_return(&task->thread, result);
    }
}

/*
 * A call that has waited for a busy file may go on uninterruptibly, which it cannot do from a sleep that
 * signals end. Its thread makes it again instead.
 */
static bool has_to_repeat(const struct task *task)
{
    return task->state.restart_code == FILE_BUSY && !task->state.uninterruptible &&
           !thread_in_killable_wait(&task->thread);
}

static void rerun(struct loop_job *job)
{
    struct task *task = container_of(job, struct task, rerun);
    if (is_doomed(task) || !has_to_repeat(task)) {
        run(task);
        return;
    }
    unpark(task);
    thread_interrupt(&task->thread, FILE_BUSY);
}

static void time_is_up(struct timer *timer)
{
    struct task *task = container_of(timer, struct task, timer);
    if (task->state.conclude)
        thread_interrupt_host_call(&task->thread);
    else
        call_wake(task);
}

void call_init_task(struct task *task)
{
    list_init(&task->waits);
    list_init(&task->parked_link);
    list_init(&task->cache.link);
    list_init(&task->cache.posting.credits.link);
    task->rerun.run = rerun;
    task->timer.expire = time_is_up;
}

void call_arrived(struct task *task, bool again)
{
    if (!again)
        call_abandon(task);
    run(task);
}

long task_pass_on(struct task *task, const struct call *instead)
{
    if (kernel_callbacks->call_passed_on)
        kernel_callbacks->call_passed_on(task);
    if (instead || task->state.conclude)
        thread_redirect(&task->thread, instead ? instead : &task->thread.call);
    else
        thread_continue(&task->thread);
    return CALL_PASSED_ON;
}

long call_returned(struct task *task, long host_result)
{
    if (task->process->execing == task)
        exec_failed(task);
    long result = task->state.conclude ? task->state.conclude(task, host_result) : host_result;
    if (call_is_waiting(result) && result != host_result) {
        task->state.restart_code = result;
        unpark(task);
    } else {
        finish(task, result);
    }
    return result;
}

long call_woken(struct task *task)
{
    /* One more run lets the call finish after all, or write down how much of its time is left. */
    long result = is_doomed(task) || has_to_repeat(task) ? task->state.restart_code : run_handler(task);
    if (call_is_waiting(result)) {
        task->state.restart_code = result;
        unpark(task);
    } else {
        finish(task, result);
    }
    return result;
}

bool call_interrupted(struct task *task, int signal, long *result)
{
    /* An ignored signal, or a stop, must leave the call its deadline and its progress. A tracer may not. */
    bool handled = signal ? host_read_signals(task).caught & SIGNAL_BIT(signal) : task->state.progress;
    *result = handled && task->state.progress ? (long)task->state.progress : task->state.restart_code;
    if (handled)
        finish(task, *result);
    return handled;
}
