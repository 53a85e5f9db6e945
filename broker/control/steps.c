#include "broker/control/steps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "broker/audit/sink.h"
#include "broker/control/server.h"
#include "broker/control/workload_internal.h"
#include "broker/limits/ceilings.h"
#include "broker/limits/lifetime.h"
#include "broker/results/outcome.h"
#include "broker/results/report.h"
#include "policy/quantity.h"
#include "protocol/exit_status.h"

struct step_record {
    struct list link; /* in `running`, until it has ended */
    uint32_t id;
    int connection; /* -1 once that has closed */
    struct step_options options;
    int64_t started; /* 0 until the command runs */
    struct timer timeout;
    enum audit_rule stopped_for;
    char stop_text[128];
    struct audit_counters *counters; /* NULL while there is nothing to count */
};

static struct list running = LIST_INIT(running);
static uint32_t last_id;

static struct step_record *find(uint64_t id)
{
    list_for_each (step, &running, struct step_record, link)
        if (step->id == id)
            return step;
    return NULL;
}

void steps_signal(const struct step_record *step, int signal, bool all)
{
    channel_send(all ? MESSAGE_SIGNAL_STEP : MESSAGE_SIGNAL_STEP_COMMAND, signal, step->id);
}

void steps_end_greedy(void)
{
    channel_send(MESSAGE_END_GREEDY_STEP, 0, 0);
}

/* Only the first reason counts. */
static void note_stop(struct step_record *step, enum audit_rule rule)
{
    if (step->stopped_for)
        return;
    step->stopped_for = rule;
    char *text = step->stop_text;
    if (rule == AUDIT_TIMEOUT)
        snprintf(text, sizeof(step->stop_text), "it ran for %s",
                 quantity_format(QUANTITY_DURATION, step->options.timeout).text);
    else if (rule == AUDIT_MEMORY)
        snprintf(text, sizeof(step->stop_text), "it needed more than the sandbox's %s of memory",
                 quantity_format(QUANTITY_SIZE, ceilings_memory()).text);
    else
        snprintf(text, sizeof(step->stop_text), "it wrote more than %s%s of output",
                 quantity_format(QUANTITY_SIZE, step->options.max_output).text,
                 step->options.max_output % KIB ? " bytes" : "");
    audit_sink_limit(step->id, rule, text);
}

static void on_timeout(struct timer *timer)
{
    struct step_record *step = container_of(timer, struct step_record, timeout);
    steps_signal(step, SIGKILL, true);
    note_stop(step, AUDIT_TIMEOUT);
}

int steps_start(int connection, int flat, const struct guest_streams *streams, struct step_record **out,
                struct error *error)
{
    if (!workload_is_running())
        return error_set(error, ESRCH, "the sandbox has ended");
    struct step_record *step = memory_alloc(sizeof(*step));
    int err = step ? 0 : -ENOMEM;
    if (!err && pread(flat, &step->options, sizeof(step->options), 0) != sizeof(step->options))
        err = -EINVAL;
    if (!err && last_id == UINT32_MAX)
        err = -EOVERFLOW;
    if (!err)
        err = workload_send_process(&(struct sentry_message){MESSAGE_STEP, .id = last_id + 1}, flat, streams);
    if (err) {
        memory_free(step);
        return error_system(error, -err, "cannot pass the step to the sentry");
    }
    step->id = ++last_id;
    step->connection = connection;
    step->timeout.expire = on_timeout;
    list_append(&running, &step->link);
    lifetime_activity_begin();
    *out = step;
    return 0;
}

void steps_release(struct step_record *step)
{
    step->connection = -1;
    if (list_empty(&step->link))
        memory_free(step);
    else if (!step->options.outlives_caller)
        steps_signal(step, SIGKILL, true);
}

/*
 * Returns NULL if the step has ended, or without memory. Counters are large and mostly unused, so they get a
 * mapping, which takes only the pages that are touched and gives them back.
 */
static struct audit_counters *counters_of(uint32_t id)
{
    struct step_record *step = find(id);
    if (step && !step->counters) {
        void *pages =
            mmap(NULL, sizeof(*step->counters), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        step->counters = pages == MAP_FAILED ? NULL : pages;
    }
    return step ? step->counters : NULL;
}

void steps_count(const struct audit_record *record)
{
    struct audit_counters *counters = record->rule ? counters_of(record->step) : NULL;
    if (counters)
        audit_counters_add(counters, record);
}

void steps_count_traffic(uint32_t id, size_t sent, size_t received)
{
    struct audit_counters *counters = counters_of(id);
    if (!counters)
        return;
    counters->sent += sent;
    counters->received += received;
}

static void retire(struct step_record *step)
{
    list_remove(&step->link);
    lifetime_activity_end();
    loop_disarm(&step->timeout);
    if (step->counters)
        munmap(step->counters, sizeof(*step->counters));
    if (step->connection < 0)
        memory_free(step);
}

static void on_started(struct step_record *step, pid_t pid)
{
    step->started = clock_now();
    if (step->options.timeout)
        loop_arm(&step->timeout, step->started + (int64_t)MIN(step->options.timeout, QUANTITY_MAX));
    if (step->connection >= 0 && !control_reply(step->connection, NULL, 0))
        fd_send(step->connection, &(struct step_identity){step->id, pid}, sizeof(struct step_identity), -1);
}

static void refuse(struct step_record *step, struct error *failure)
{
    audit_sink_counters();
    if (step->counters)
        outcome_explain(&step->counters->latest, failure);
    if (step->connection >= 0)
        control_reply(step->connection, failure, 0);
    retire(step);
}

static void explain(const struct step_record *step, struct step_result *result)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(sizeof(result->message));
    const struct counted_refusal *latest = step->counters ? &step->counters->latest : NULL;
    if (step->stopped_for) {
        result->reason = step->stopped_for == AUDIT_TIMEOUT  ? STEP_TIMED_OUT
                         : step->stopped_for == AUDIT_MEMORY ? STEP_OUT_OF_MEMORY
                                                             : STEP_TOO_MUCH_OUTPUT;
        result->status = step->stopped_for == AUDIT_TIMEOUT ? EXIT_TIMEOUT : EXIT_KILLED;
        buffer_printf(&line, "the step was stopped: %s", step->stop_text);
        explain_larger_limit(&line, step->stopped_for, outcome_limit(step->stopped_for));
    } else if (result->reason == STEP_SANDBOX_ENDED) {
        buffer_printf(&line, STEP_SANDBOX_ENDED_TEXT);
    } else if (result->status && latest && latest->rule) {
        explain_failure(&line, "the step", latest, outcome_limit(latest->rule));
    } else if (latest && latest->count && latest->action != AUDIT_LOCATE) {
        explain_failure(&line, "an operation", latest, outcome_limit(latest->rule));
    }
    snprintf(result->message, sizeof(result->message), "%s", buffer_text(&line));
}

/* Returns a file with the part of the report that the client cannot know, or -1. */
static int write_counts(const struct step_record *step)
{
    static const struct audit_counters nothing;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(REPORT_MAX_BYTES);
    report_format_counts(&text, step->counters ?: &nothing, 0);
    AUTO_CLOSE int fd = memfd_create("csbx-report", MFD_CLOEXEC);
    return fd < 0 || text.failed || fd_write_all(fd, text.data, text.size) ? -1 : fd_take(&fd);
}

static void finish(struct step_record *step, enum step_reason reason, int wait_status,
                   const struct step_usage *usage)
{
    struct step_result result = {
        .reason = reason,
        .status = exit_status_of(wait_status),
        .signal = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0,
        .wall_time = (uint64_t)(clock_now() - step->started),
        .usage = *usage,
    };
    if (step->options.max_output && usage->output > step->options.max_output) {
        result.usage.output = step->options.max_output;
        note_stop(step, AUDIT_MAX_OUTPUT);
    }
    /* This brings the step's counters, and the log, up to date. */
    audit_sink_counters();
    explain(step, &result);
    AUTO_CLOSE int counts = step->options.wants_report ? write_counts(step) : -1;
    if (step->connection >= 0 && !control_reply(step->connection, NULL, result.status))
        fd_send(step->connection, &result, sizeof(result), counts);
    retire(step);
}

static bool is_sandbox_ending(void)
{
    return !workload_is_running() || workload_is_drain_cut_short();
}

static enum step_reason reason_for(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return STEP_EXITED;
    return WTERMSIG(wait_status) == SIGKILL && is_sandbox_ending() ? STEP_SANDBOX_ENDED : STEP_SIGNALLED;
}

/* A step that has ended has no record here, and may still have processes. */
static void judge_lost_process(struct step_record *step, uint32_t id)
{
    bool ran_out = !is_sandbox_ending() && ceilings_killed_for_memory();
    channel_send(MESSAGE_STEP_VERDICT, ran_out ? SIGKILL : 0, id);
    if (ran_out && step)
        note_stop(step, AUDIT_MEMORY);
    else if (ran_out)
        audit_sink_limit(id, AUDIT_MEMORY, "memory ran out");
}

void steps_handle(const struct sentry_message *message)
{
    struct step_record *step = find(message->id);
    struct error failure;
    if (message->type == MESSAGE_STEP_LOST_PROCESS && message->id && message->id <= last_id) {
        judge_lost_process(step, (uint32_t)message->id);
    } else if (message->type == MESSAGE_STEP_GONE) {
        ceilings_step_has_gone();
    } else if (step && !step->started && message->type == MESSAGE_STEP_STARTED) {
        on_started(step, message->number);
    } else if (step && !step->started && message->type == MESSAGE_STEP_FAILED) {
        channel_take_error(message, &failure);
        refuse(step, &failure);
    } else if (step && step->started && message->type == MESSAGE_STEP_ENDED) {
        finish(step, reason_for(message->number), message->number, &message->usage);
    }
}

void steps_end_all(void)
{
    for (struct step_record *step; (step = list_first(&running, struct step_record, link));) {
        struct error failure = {0};
        error_set(&failure, ESRCH, "the sandbox has ended");
        if (step->started)
            finish(step, STEP_SANDBOX_ENDED, SIGKILL, &(struct step_usage){0});
        else
            refuse(step, &failure);
    }
}
