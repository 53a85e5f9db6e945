#include "runtime/broker/outcome.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "policy/audit_format.h"
#include "runtime/broker/journal.h"
#include "runtime/broker/report.h"
#include "runtime/exit_status.h"

#define EXIT_TIMEOUT 124
#define EXIT_KILLED (EXIT_SIGNAL_BASE + SIGKILL)

static struct {
    void (*kill_guests)(void);
    const char *report_path; /* NULL unless the file is prepared */
    struct result_file report;
    int64_t started;
    uint64_t cpu_time, peak_memory;
    enum audit_rule stopped_for;
    char stop_text[256];
    const char *aborted_for;
    const char *resources[AUDIT_RULES]; /* NULL where the option has set the limit */
} outcome;

static bool is_same_path(const char *a, const char *b)
{
    return a && b && !strcmp(a, b);
}

int outcome_prepare(const struct sentry_setup *setup, void (*kill_guests)(void), struct buffer *kept,
                    struct error *error)
{
    const struct policy *policy = setup->policy;
    const char *path = policy->report;
    outcome.kill_guests = kill_guests;
    if (is_same_path(path, policy->audit) || is_same_path(path, policy->changes) ||
        is_same_path(policy->audit, policy->changes))
        return error_set(error, EINVAL,
                         "two of --audit, --report and --changes name one file; give each its own");
    if (!path)
        return 0;
    int err =
        result_file_prepare(&outcome.report, "--report", path, setup->config, setup->options.overlay, error);
    if (err)
        return err;
    outcome.report_path = path;
    buffer_append(kept, &outcome.report.folder, sizeof(outcome.report.folder));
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

void outcome_stop(enum audit_rule reason, const char *format, ...)
{
    if (outcome.stopped_for || outcome.aborted_for)
        return;
    outcome.stopped_for = reason;
    end_job();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome.stop_text, sizeof(outcome.stop_text), format, arguments);
    va_end(arguments);
    journal_limit(0, reason, outcome.stop_text);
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

void outcome_set_source(enum audit_rule rule, enum oci_resource resource)
{
    outcome.resources[rule] = oci_resource_name(resource);
}

static void advise_larger(struct buffer *line, enum audit_rule rule)
{
    const char *resource = outcome.resources[rule];
    buffer_printf(line, "; a larger %s%s allows more", resource ? "linux.resources." : "--",
                  resource ?: audit_rule_name(rule));
}

static void explain_stop(struct buffer *line)
{
    buffer_printf(line, "the job was stopped: %s", outcome.stop_text);
    if (outcome.stopped_for == AUDIT_LOG)
        buffer_printf(line, "; it cannot go on under --audit");
    else
        advise_larger(line, outcome.stopped_for);
}

static void add_way_out(struct buffer *line, const struct tally_refusal *refusal)
{
    const char *option = audit_rule_name(refusal->rule), *subject = TEXT_SHOW(refusal->subject);
    if (refusal->rule == AUDIT_DENY_PATH)
        buffer_printf(line, "; to allow it, leave out --deny-path '%s'", TEXT_SHOW(refusal->detail));
    else if (refusal->rule == AUDIT_DENY_SYSCALL)
        buffer_printf(line, "; to allow it, leave out --deny-syscall %s", subject);
    else if (refusal->rule == AUDIT_ALLOW_EXEC && *refusal->detail)
        buffer_printf(line, "; only a job without --allow-exec can run it");
    else if (refusal->rule == AUDIT_ALLOW_EXEC || refusal->rule == AUDIT_ALLOW_NET)
        buffer_printf(line, "; to allow it, add --%s %s", option, subject);
    else
        advise_larger(line, refusal->rule);
}

/* A program that gives up mostly does so at once, so the latest refusal is the likeliest cause. */
static void explain_failure(struct buffer *line, const struct tally_refusal *latest)
{
    if (latest->count)
        buffer_printf(line, "the job failed after a refusal: %s %s", audit_action_name(latest->action),
                      TEXT_SHOW(latest->subject));
    else
        buffer_printf(line, "the job failed after it reached a %s",
                      outcome.resources[latest->rule] ? "limit" : "ceiling");
    if (*latest->detail && latest->rule != AUDIT_DENY_PATH)
        buffer_printf(line, " (%s)", TEXT_SHOW(latest->detail));
    add_way_out(line, latest);
}

void outcome_explain(struct error *error)
{
    const struct tally_refusal *latest = &journal_tally()->latest;
    if (!latest->count)
        return;
    AUTO_BUFFER struct buffer line = BUFFER_INIT(4 * KIB);
    buffer_printf(&line, "%s", error->text);
    add_way_out(&line, latest);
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
        report->exit_code = outcome.stopped_for == AUDIT_TIMEOUT ? EXIT_TIMEOUT : EXIT_KILLED;
        explain_stop(line);
    } else {
        report->reason = report->signal ? "signal" : "exit";
        if (report->exit_code && report->tally->latest.rule)
            explain_failure(line, &report->tally->latest);
    }
    report->message = buffer_text(line);
}

static uint64_t end_log(const struct report *report)
{
    AUTO_BUFFER struct buffer members = BUFFER_INIT(KIB);
    audit_format_number(&members, "refusals", report->tally->refusal_count);
    audit_format_text(&members, "reason", report->reason);
    audit_format_number(&members, "exit_code", report->exit_code);
    return journal_finish(buffer_text(&members));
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
        .tally = journal_tally(),
    };
    judge(&report, &line, failure);
    report.lost_records = end_log(&report);
    if (outcome.stopped_for == AUDIT_MAX_OUTPUT && report.tally->line_is_open)
        log_end_foreign_line();
    int err = outcome.report_path ? report_write(&outcome.report, &report) : 0;
    if (err)
        log_error("--report: %s: %s", outcome.report_path, strerror(-err));
    if (line.size && (!failure || outcome.stopped_for || outcome.aborted_for))
        log_error("%s", line.data);
    return err && !report.exit_code ? EXIT_SANDBOX_FAILED : report.exit_code;
}

void outcome_report_lost_broker(const struct sentry_setup *setup, const char *failure)
{
    AUTO_BUFFER struct buffer kept = BUFFER_INIT(KIB);
    struct error error;
    if (outcome_prepare(setup, NULL, &kept, &error))
        log_error("%s", error.text);
    else if (outcome.report_path)
        outcome_finish(EXIT_SANDBOX_FAILED, 0, failure);
}
