#include "sentry/kernel/memory/greedy_step.h"

#include <linux/oom.h>
#include <signal.h>

#include "sentry/kernel/host_view.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/limits/usage.h"

/* The assumed rate at which a step fills memory, in bytes a nanosecond. */
#define FILL_RATE 2
#define MIN_INTERVAL (5 * MILLISECOND)
#define MAX_INTERVAL SECOND
/* The steps are measured again when the memory in use has changed by this share of the limit. */
#define CHANGE_SHARE 64

static struct timer timer;
static int64_t idle_interval;
static uint64_t used_when_measured;
static uint32_t marked_id; /* of the step whose score is raised, or 0 */

static uint64_t process_memory(const struct process *process)
{
    AUTO_BUFFER struct buffer status = BUFFER_INIT(64 * KIB);
    host_read_task_file(process->pid, process_leader(process)->tid, HOST_TASK_STATUS, &status);
    const char *text = buffer_text(&status);
    return (host_text_field(text, "RssAnon", 10) + host_text_field(text, "RssShmem", 10) +
            host_text_field(text, "VmPTE", 10)) *
           KIB;
}

/* Returns the largest step or NULL, and by how many bytes it leads. Pages that processes share count for
 * each. */
static struct step *find_largest(uint64_t *lead)
{
    struct step *largest = NULL;
    uint64_t second = 0;
    list_for_each (process, &kernel.processes, struct process, link)
        if (process->step)
            process->step->memory = 0;
    list_for_each (process, &kernel.processes, struct process, link) {
        struct step *step = process->step;
        if (!step)
            continue;
        step->memory += process_memory(process);
        if (largest && step != largest)
            second = MAX(second, MIN(step->memory, largest->memory));
        if (!largest || step->memory > largest->memory)
            largest = step;
    }
    *lead = largest ? largest->memory - second : 0;
    return largest;
}

void greedy_step_end(void)
{
    struct step *step = find_largest(&(uint64_t){0});
    if (!step)
        return;
    step->lost_process |= !step->killed;
    step_signal_all(step, SIGKILL);
}

/* Children inherit the host's score. What guests see of it stays as it is. */
static void mark(uint32_t id)
{
    if (id == marked_id)
        return;
    list_for_each (process, &kernel.processes, struct process, link) {
        if (!process->step || (process->step->id != id && process->step->id != marked_id))
            continue;
        int seen = process->oom_score_adjustment;
        host_set_oom_score_adjustment(process, process->step->id == id ? OOM_SCORE_ADJ_MAX : seen);
        process->oom_score_adjustment = seen;
    }
    marked_id = id;
}

static bool has_rivals(void)
{
    const struct step *first = NULL;
    list_for_each (process, &kernel.processes, struct process, link) {
        if (first && process->step && process->step != first)
            return true;
        first = first ?: process->step;
    }
    return false;
}

static void check(struct timer *unused)
{
    uint64_t limit = resource_limits_current()->memory;
    if (limit == RESOURCE_UNLIMITED || !has_rivals())
        return mark(0);
    /* The host takes cached files back before it kills. */
    struct memory_usage usage = usage_memory();
    uint64_t used = usage.total - MIN(usage.total, usage.active_file + usage.inactive_file);
    uint64_t room = limit - MIN(used, limit), lead = 0;
    bool has_changed = MAX(used, used_when_measured) - MIN(used, used_when_measured) > limit / CHANGE_SHARE;
    int64_t began = clock_now();
    if (has_changed) {
        const struct step *largest = used > room ? find_largest(&lead) : NULL;
        mark(largest && lead > room ? largest->id : 0);
        used_when_measured = used;
    }
    /* A sandbox that rests near its limit must not keep the sentry busy, and neither must the measuring. */
    int64_t now = clock_now();
    idle_interval = has_changed ? MIN_INTERVAL : MIN(idle_interval + idle_interval / 8, MAX_INTERVAL);
    int64_t interval = MIN((int64_t)(room / FILL_RATE / 2), MAX_INTERVAL);
    loop_arm(&timer, now + MAX(MAX(interval, idle_interval), 4 * (now - began)));
}

void greedy_step_watch(void)
{
    if (resource_limits_meter(METER_MEMORY) < 0)
        return;
    timer.expire = check;
    idle_interval = MIN_INTERVAL;
    used_when_measured = 0;
    loop_arm(&timer, MIN(timer.armed ? timer.deadline : TIME_NEVER, clock_now() + MIN_INTERVAL));
}
