#include "sentry/kernel/step.h"

#include <sys/wait.h>

#include "base/memory.h"
#include "sentry/kernel/audit.h"
#include "sentry/kernel/signals.h"

struct step *step_create(uint32_t id, const struct step_options *options)
{
    struct step *step = memory_alloc(sizeof(*step));
    if (!step)
        return NULL;
    *step = (struct step){id, 1, options->max_output, .outlives_caller = options->outlives_caller};
    wait_queue_init(&step->changes);
    return step;
}

struct step *step_get(struct step *step)
{
    if (step)
        step->references++;
    return step;
}

void step_put(struct step *step)
{
    if (step && !--step->references)
        memory_free(step);
}

void step_add_process(struct step *step, struct process *process)
{
    if (!step)
        return;
    process->step = step_get(step);
    step->process_count++;
    /* The host may have begun this fork before the parent was killed. */
    if (step->killed)
        signal_send_from_outside(process, SIGKILL);
}

void step_remove_process(struct process *process)
{
    struct step *step = process->step;
    if (!step)
        return;
    process->step = NULL;
    step->process_count--;
    step->lost_process |= WIFSIGNALED(process->wait_status) && WTERMSIG(process->wait_status) == SIGKILL &&
                          !process->was_killed;
    wait_queue_wake(&step->changes, EVENTS_READABLE);
    step_put(step);
}

void step_signal_all(struct step *step, int signal)
{
    list_for_each (process, &kernel.processes, struct process, link)
        if (process->step == step)
            signal_send_from_outside(process, signal);
    if (signal == SIGKILL) {
        step->killed = true;
        wait_queue_wake(&step->changes, EVENTS_READABLE);
    }
}

void step_close_streams(struct step *step)
{
    step->closed = true;
    wait_queue_wake(&step->changes, EVENTS_READABLE);
}

ssize_t step_write_output(struct step *step, int fd, const void *data, size_t size)
{
    if (!step || !size)
        return audit_write_output(fd, data, size);
    uint64_t limit = step->max_output ?: UINT64_MAX;
    if (step->usage.output < limit) {
        ssize_t written = audit_write_output(fd, data, MIN(size, limit - step->usage.output));
        if (written > 0) {
            step->usage.output += (uint64_t)written;
            step->usage.line_is_open = ((const char *)data)[written - 1] != '\n';
        }
        return written;
    }
    step->usage.output = limit + 1;
    if (!step->killed)
        step_signal_all(step, SIGKILL);
    return (ssize_t)size;
}
