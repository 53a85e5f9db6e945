#include "broker/results/outcome.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "broker/audit/format.h"
#include "broker/audit/sink.h"
#include "broker/egress/tunnel.h"
#include "broker/results/explanation.h"
#include "broker/results/report.h"
#include "broker/results/result_file.h"
#include "protocol/exit_status.h"
#include "protocol/sandbox_end.h"

static struct {
    void (*kill_guests)(void);
    const char *report_path; /* NULL unless the file is prepared */
    struct result_file report;
    int report_copy;
    int64_t started;
    uint64_t cpu_time, peak_memory, peak_tasks, peak_disk;
    enum audit_rule stopped_for;
    char stop_text[256];
    const char *aborted_for;
    struct limit_source limits[AUDIT_RULES];
    uint64_t omitted_output;
    char losses[KIB];
    bool lasting, down, lost_changes;
} outcome = {.report_copy = -1};

int outcome_prepare(const struct sandbox_setup *setup, void (*kill_guests)(void), int report_copy,
                    struct buffer *kept, struct error *error)
{
    const struct policy *policy = setup->policy;
    const char *path = policy->report;
    outcome.kill_guests = kill_guests;
    outcome.report_copy = report_copy;
    outcome.lasting = setup->options.lasting;
    outcome.limits[AUDIT_MEMORY].value = policy->ceilings.memory;
    outcome.limits[AUDIT_PIDS].value = policy->ceilings.pids;
    outcome.limits[AUDIT_DISK].value = policy->ceilings.disk;
    outcome.limits[AUDIT_NET_CONNECTIONS].value = policy->ceilings.net_connections;
    if (result_file_same_path(path, policy->audit) || result_file_same_path(path, policy->changes) ||
        result_file_same_path(policy->audit, policy->changes))
        return error_set(error, EINVAL,
                         "two of --audit, --report and --changes name one file; give each its own");
    if (!path)
        return 0;
    int err =
        result_file_prepare(&outcome.report, "--report", path, setup->config, setup->options.overlay, error);
    if (err)
        return err;
    outcome.report_path = path;
    buffer_append(kept, &outcome.report.directory, sizeof(outcome.report.directory));
    return 0;
}

void outcome_job_started(void)
{
    outcome.started = clock_now();
}

static void end_job(void)
{
    if (outcome.kill_guests)
        outcome.kill_guests();
}

static PRINTF_LIKE(2, 0) void note_stop(enum audit_rule reason, const char *format, va_list arguments)
{
    if (outcome.stopped_for || outcome.aborted_for)
        return;
    outcome.stopped_for = reason;
    vsnprintf(outcome.stop_text, sizeof(outcome.stop_text), format, arguments);
    audit_sink_limit(0, reason, outcome.stop_text);
}

void outcome_stop(enum audit_rule reason, const char *format, ...)
{
    end_job();
    va_list arguments;
    va_start(arguments, format);
    note_stop(reason, format, arguments);
    va_end(arguments);
}

void outcome_note_stop(enum audit_rule reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note_stop(reason, format, arguments);
    va_end(arguments);
}

bool outcome_is_stopped(void)
{
    /* Drain the ring first: it may still hold the record of a limit. */
    audit_sink_counters();
    return outcome.stopped_for || outcome.aborted_for;
}

void outcome_note_down(void)
{
    outcome.down = true;
}

void outcome_abort(const char *why)
{
    outcome.aborted_for = why;
    end_job();
}

void outcome_set_usage(uint64_t cpu_time, uint64_t peak_memory)
{
    outcome.cpu_time = cpu_time;
    outcome.peak_memory = peak_memory;
}

void outcome_set_peaks(uint64_t tasks, uint64_t disk_bytes)
{
    outcome.peak_tasks = tasks;
    outcome.peak_disk = disk_bytes;
}

void outcome_set_omitted_output(uint64_t bytes)
{
    outcome.omitted_output = bytes;
}

void outcome_note_loss(const char *text)
{
    size_t used = strlen(outcome.losses);
    snprintf(outcome.losses + used, sizeof(outcome.losses) - used, "%s%s", used ? "; " : "", text);
}

void outcome_note_lost_changes(void)
{
    outcome.lost_changes = true;
    outcome_note_loss("the changes could not be written");
}

void outcome_set_source(enum audit_rule rule, enum oci_resource resource, uint64_t value)
{
    outcome.limits[rule] =
        (struct limit_source){value == RESOURCE_UNLIMITED ? 0 : value, oci_resource_name(resource)};
}

static void explain_stop(struct buffer *line)
{
    buffer_printf(line, "the %s was stopped: %s", outcome.lasting ? "sandbox" : "job", outcome.stop_text);
    if (outcome.stopped_for == AUDIT_LOG)
        buffer_printf(line, "; it cannot go on under --audit");
    else
        explain_larger_limit(line, outcome.stopped_for, &outcome.limits[outcome.stopped_for]);
}

const struct limit_source *outcome_limit(enum audit_rule rule)
{
    return &outcome.limits[rule];
}

void outcome_explain(const struct counted_refusal *latest, struct error *error)
{
    if (!latest->count)
        return;
    AUTO_BUFFER struct buffer line = BUFFER_INIT(4 * KIB);
    buffer_printf(&line, "%s", error->text);
    explain_way_out(&line, latest, &outcome.limits[latest->rule]);
    snprintf(error->text, sizeof(error->text), "%s", buffer_text(&line));
}

static void judge(struct report *report, struct buffer *line, const char *failure)
{
    if (outcome.aborted_for || (failure && !outcome.stopped_for)) {
        report->reason = "error";
        report->exit_code = outcome.aborted_for ? EXIT_SANDBOX_FAILED : report->exit_code;
        buffer_printf(line, "%s", outcome.aborted_for ?: failure);
    } else if (outcome.stopped_for) {
        report->reason = audit_rule_name(outcome.stopped_for);
        bool timed_out = outcome.stopped_for == AUDIT_TIMEOUT || outcome.stopped_for == AUDIT_IDLE_TIMEOUT;
        report->exit_code = timed_out ? EXIT_TIMEOUT : EXIT_KILLED;
        explain_stop(line);
    } else if (*outcome.losses) {
        report->reason = "error";
        report->exit_code = exit_status_after_loss(report->exit_code);
    } else if (outcome.down) {
        report->reason = "down";
    } else {
        const struct counted_refusal *latest = &report->counters->latest;
        report->reason = report->signal ? "signal" : "exit";
        if (report->exit_code && latest->rule)
            explain_failure(line, "the job", latest, &outcome.limits[latest->rule]);
    }
    if (*outcome.losses)
        buffer_printf(line, "%s%s", line->size ? "; " : "", outcome.losses);
    report->message = buffer_text(line);
}

static uint64_t end_log(const struct report *report)
{
    AUTO_BUFFER struct buffer members = BUFFER_INIT(KIB);
    audit_format_number(&members, "refusals", report->counters->refusal_count);
    audit_format_text(&members, "reason", report->reason);
    audit_format_number(&members, "exit_code", report->exit_code);
    report_format_usage(&members, report);
    audit_format_number(&members, "peak_tasks", outcome.peak_tasks);
    audit_format_number(&members, "peak_disk_bytes", outcome.peak_disk);
    return audit_sink_finish(buffer_text(&members));
}

static int write_report(const struct report *report)
{
    if (!outcome.report_path && outcome.report_copy < 0)
        return 0;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(REPORT_MAX_BYTES);
    report_format(&text, report);
    int err = outcome.report_path ? result_file_write(&outcome.report, &text) : 0;
    if (err)
        log_error("--report: %s: %s", outcome.report_path, strerror(-err));
    if (outcome.lasting && !err && !outcome.lost_changes)
        buffer_printf(&text, SANDBOX_END_COMPLETE);
    /* The creator takes an empty copy for a failure, and says so. */
    if (outcome.report_copy >= 0 && !text.failed && fd_write_all(outcome.report_copy, text.data, text.size))
        return (int)errno_result(ftruncate(outcome.report_copy, 0)) ?: err;
    return err;
}

int outcome_finish(int status, int signal, const char *failure)
{
    AUTO_BUFFER struct buffer line = BUFFER_INIT(4 * KIB);
    outcome.kill_guests = NULL;
    struct report report = {
        .exit_code = status,
        .signal = signal,
        .wall_time = outcome.started ? clock_now() - outcome.started : 0,
        .cpu_time = outcome.cpu_time,
        .peak_memory = outcome.peak_memory,
        .counters = audit_sink_counters(),
        .omitted_output = outcome.omitted_output,
    };
    if (outcome.down && !failure)
        report.exit_code = report.signal = 0;
    judge(&report, &line, failure);
    report.lost_records = end_log(&report);
    if (outcome.stopped_for == AUDIT_MAX_OUTPUT && report.counters->line_is_open)
        log_end_foreign_line();
    int err = write_report(&report);
    bool told =
        !outcome.stopped_for && !outcome.aborted_for && tunnel_has_told(report.counters->latest.detail);
    if (line.size && !told && (!failure || outcome.stopped_for || outcome.aborted_for))
        log_error("%s", line.data);
    else if (*outcome.losses)
        log_error("%s", outcome.losses);
    return err && !report.exit_code ? EXIT_SANDBOX_FAILED : report.exit_code;
}
