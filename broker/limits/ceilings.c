#include "broker/limits/ceilings.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/shared_region.h"
#include "broker/audit/sink.h"
#include "broker/control/steps.h"
#include "broker/control/workload.h"
#include "broker/limits/cgroup_meters.h"
#include "broker/limits/lifetime.h"
#include "broker/limits/soft_limits.h"
#include "broker/results/changes_file.h"
#include "broker/results/outcome.h"
#include "policy/quantity.h"

#define MIN_CPU_INTERVAL (5 * MILLISECOND)
/*
 * The host announces an OOM kill before its victim has freed anything. If the broker took a page for the
 * record then, the host could kill a second process for it.
 */
#define OOM_RECORD_DELAY (500 * MILLISECOND)
/* How long a victim may take to exit. */
#define VICTIM_TIMEOUT (10 * SECOND)
/* How long the sampler waits for a step that it has killed to free its memory, before it kills another. */
#define STEP_EXIT_TIMEOUT (2 * SECOND)

static struct {
    struct policy_ceilings of;
    struct resource_limits limits;
    struct cgroup_meters meters;
    const struct shared_usage *shared_usage;
    int memory_meter; /* of a lasting sandbox's cgroup, or -1 */
    struct deadline deadline;
    struct timer cpu_check, oom_record;
    unsigned unrecorded_kills;
    struct loop_watch oom;
    bool started, ran_out;
    int64_t victim_expected_until, spare_steps_until;
    long processors;
    uint64_t cpu_time_at_start;
} ceilings = {.limits = RESOURCE_LIMITS_INIT};

static void stop_for_memory(void)
{
    outcome_stop(AUDIT_MEMORY, "it needed more than %s of memory",
                 quantity_format(QUANTITY_SIZE, ceilings.limits.memory).text);
}

static void record_kills(struct timer *timer)
{
    for (; ceilings.unrecorded_kills; ceilings.unrecorded_kills--)
        audit_sink_limit(0, AUDIT_MEMORY, "memory ran out");
}

/*
 * A policy's memory ceiling ends the job, if that is the limit that it ran into. A config's limit costs the
 * job only the process that the OOM killer chose. A lasting sandbox loses that process's step: see
 * broker/control/steps.c.
 */
static void on_oom(struct loop_watch *watch, uint32_t events)
{
    if (!cgroup_meters_ran_out(&ceilings.meters) || ceilings.limits.memory == RESOURCE_UNLIMITED)
        return;
    if (ceilings.of.memory && !cgroup_meters_reached_limit(&ceilings.meters, ceilings.limits.memory))
        return;
    ceilings.ran_out = true;
    ceilings.victim_expected_until = clock_now() + VICTIM_TIMEOUT;
    if (lifetime_is_lasting())
        return;
    if (ceilings.of.memory)
        stop_for_memory();
    else if (!ceilings.unrecorded_kills++)
        loop_arm(&ceilings.oom_record, clock_now() + OOM_RECORD_DELAY);
}

/* Only the sentry knows which step a process is in. If it has not ended one in time, the largest process
 * goes. */
static void end_greedy_step(pid_t largest)
{
    int64_t now = clock_now();
    if (now < ceilings.spare_steps_until)
        return;
    if (!largest || workload_is_init(largest))
        return stop_for_memory();
    if (ceilings.spare_steps_until)
        kill(largest, SIGKILL);
    else
        steps_end_greedy();
    ceilings.victim_expected_until = now + VICTIM_TIMEOUT;
    ceilings.spare_steps_until = now + STEP_EXIT_TIMEOUT;
}

static void on_excess(pid_t largest)
{
    if (lifetime_is_lasting())
        end_greedy_step(largest);
    else if (ceilings.of.memory || !largest)
        stop_for_memory();
    else if (!kill(largest, SIGKILL))
        audit_sink_limit(0, AUDIT_MEMORY, "memory ran out");
}

uint64_t ceilings_memory(void)
{
    return ceilings.limits.memory;
}

bool ceilings_killed_for_memory(void)
{
    on_oom(&ceilings.oom, 0);
    return clock_now() < ceilings.victim_expected_until;
}

void ceilings_step_has_gone(void)
{
    ceilings.spare_steps_until = 0;
}

static void on_deadline(struct deadline *deadline, int signal)
{
    if (signal == SIGKILL)
        workload_kill();
    else
        workload_terminate();
    /* The time that its changes take to be written is not the job's. */
    if (!workload_is_running() && changes_file_has_begun())
        return;
    outcome_note_stop(AUDIT_TIMEOUT, "it ran for %s",
                      quantity_format(QUANTITY_DURATION, deadline->timeout).text);
}

static uint64_t cpu_time(void)
{
    return ceilings.meters.cpu < 0 ? soft_limits_cpu_time() : cgroup_meters_cpu_time(&ceilings.meters);
}

/* Checks the CPU time, and rearms for the earliest moment at which the remainder could be used up. */
static void check_cpu_time(struct timer *timer)
{
    uint64_t used = cpu_time() - ceilings.cpu_time_at_start;
    if (used >= ceilings.of.cpu_time) {
        outcome_stop(AUDIT_CPU_TIME, "it used %s of processor time",
                     quantity_format(QUANTITY_DURATION, ceilings.of.cpu_time).text);
        return;
    }
    int64_t interval = (int64_t)(ceilings.of.cpu_time - used) / ceilings.processors;
    loop_arm(timer, clock_now() + MAX(interval, MIN_CPU_INTERVAL));
}

int ceilings_prepare(struct sandbox_setup *setup, const struct cgroup_meters *meters, bool updatable,
                     struct buffer *kept, struct error *error)
{
    struct resource_limits_setup *shared = &setup->resources;
    ceilings.of = setup->policy->ceilings;
    resource_limits_merge(&ceilings.limits, &shared->limits);
    shared->limits = ceilings.limits;
    shared->shared_usage_fd =
        shared_region_create(sizeof(*shared->shared_usage), (void **)&shared->shared_usage);
    if (shared->shared_usage_fd < 0)
        return error_system(error, -shared->shared_usage_fd, "cannot set up the limits");

    ceilings.meters = *meters;
    ceilings.shared_usage = shared->shared_usage;
    ceilings.memory_meter = setup->options.lasting ? shared->meters[METER_MEMORY] : -1;
    buffer_append(kept, &ceilings.memory_meter, sizeof(ceilings.memory_meter));
    const int descriptors[] = {meters->cpu, meters->peak_memory, meters->peak_with_swap, meters->oom_counter,
                               meters->oom_signal};
    buffer_append(kept, descriptors, sizeof(descriptors));
    if (ceilings.of.cpu_time)
        ceilings.processors = MAX(sysconf(_SC_NPROCESSORS_CONF), 1);

    struct soft_limits_config config = {
        .memory = meters->oom_counter < 0,
        .cpu_quota = !meters->limits_cpu,
        .cpu_time = meters->cpu < 0 && (ceilings.of.cpu_time || setup->options.lasting),
        .peak = meters->peak_memory < 0 &&
                (setup->policy->report || setup->policy->report_fd || setup->policy->audit),
        .updatable = updatable,
        .excess = on_excess,
    };
    return soft_limits_prepare(&config, &ceilings.limits, shared, kept, error);
}

int ceilings_start(struct error *error)
{
    ceilings.started = true;
    ceilings.oom.ready = on_oom;
    ceilings.oom_record.expire = record_kills;
    ceilings.cpu_check.expire = check_cpu_time;
    ceilings.deadline =
        (struct deadline){ceilings.of.timeout, ceilings.of.kill_after, .expired = on_deadline};
    deadline_start(&ceilings.deadline);
    ceilings.cpu_time_at_start = cpu_time();
    if (ceilings.of.cpu_time)
        check_cpu_time(&ceilings.cpu_check);
    soft_limits_review();
    int err = cgroup_meters_watch_oom(&ceilings.meters, &ceilings.oom);
    return err ? error_system(error, -err, "cannot watch the cgroup") : 0;
}

const struct deadline *ceilings_deadline(void)
{
    return &ceilings.deadline;
}

static uint64_t limit_or_zero(uint64_t limit)
{
    return limit == RESOURCE_UNLIMITED ? 0 : limit;
}

struct sandbox_usage ceilings_usage(void)
{
    return (struct sandbox_usage){
        .cpu_time = cpu_time() - ceilings.cpu_time_at_start,
        .memory =
            ceilings.memory_meter < 0 ? soft_limits_memory() : cgroup_number_at(ceilings.memory_meter, NULL),
        .memory_limit = limit_or_zero(ceilings.limits.memory),
        .disk = ceilings.shared_usage->disk_bytes,
        .disk_limit = ceilings.of.disk,
        .tasks = ceilings.shared_usage->tasks,
        .task_limit = limit_or_zero(ceilings.limits.tasks),
    };
}

void ceilings_update(const struct resource_limits *change)
{
    resource_limits_merge(&ceilings.limits, change);
    workload_set_limits(change);
    if (ceilings.started)
        soft_limits_review();
}

void ceilings_finish(void)
{
    if (ceilings.limits.memory != ceilings.of.memory)
        outcome_set_source(AUDIT_MEMORY, OCI_MEMORY_LIMIT, ceilings.limits.memory);
    if (ceilings.limits.tasks != ceilings.of.pids)
        outcome_set_source(AUDIT_PIDS, OCI_PIDS_LIMIT, ceilings.limits.tasks);
    if (!ceilings.started)
        return;
    on_oom(&ceilings.oom, 0);
    record_kills(&ceilings.oom_record);
    if (ceilings.ran_out && workload_failure())
        stop_for_memory();

    /* Each source misses something: a child that nobody waited for, or what happened between two samples. */
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    uint64_t time = (uint64_t)(time_from_timeval(reaped.ru_utime) + time_from_timeval(reaped.ru_stime));
    uint64_t counted = cpu_time(), peak = cgroup_meters_peak_memory(&ceilings.meters);
    if (!peak)
        peak = MAX(soft_limits_peak_memory(), (uint64_t)reaped.ru_maxrss * KIB);
    outcome_set_peaks(ceilings.shared_usage->peak_tasks, ceilings.shared_usage->peak_disk_bytes);
    outcome_set_usage(MAX(time, counted) - ceilings.cpu_time_at_start, peak);
}
