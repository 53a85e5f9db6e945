#include "runtime/container/results.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "broker/results/report.h"
#include "broker/results/result_file.h"
#include "protocol/exit_status.h"
#include "protocol/output_drain.h"

#define DEFAULT_PIPE_BYTES (64 * KIB)

void results_init(struct results *results)
{
    *results = (struct results){.copy = -1, .deadline = TIME_NEVER};
}

static void note_path(char out[PATH_MAX], const char *path)
{
    if (path)
        snprintf(out, PATH_MAX, "%s", path);
}

void results_note(struct results *results, const struct policy *policy)
{
    if (results->state != RESULTS_OLD)
        return;
    note_path(results->report, policy->report);
    note_path(results->audit, policy->audit);
    note_path(results->changes, policy->changes);
    results->report_fd = policy->report_fd ?: results->report_fd;
}

/* A place that cannot be used is for the broker to complain of, or is the very reason for the failure. */
static void replace_file(const char *path, const struct buffer *text)
{
    struct result_file file;
    if (!*path || result_file_prepare(&file, "", path, NULL, false, &(struct error){0}))
        return;
    int err = text ? result_file_write(&file, text) : 0;
    if (err)
        log_error("--report: %s: %s", path, strerror(-err));
    fd_close(&file.directory);
}

static void remove_files(struct results *results)
{
    replace_file(results->report, NULL);
    replace_file(results->audit, NULL);
    replace_file(results->changes, NULL);
    results->state = RESULTS_CLEARED;
}

/* A place that the broker is going to refuse gets a report only instead of an old one. */
static void forget_unfit_report(struct results *results, const struct oci_config *config, bool overlay)
{
    struct result_file file = RESULT_FILE_INIT;
    if (*results->report && access(results->report, F_OK) &&
        result_file_prepare(&file, "", results->report, config, overlay, &(struct error){0}))
        *results->report = 0;
    fd_close(&file.directory);
}

int results_begin(struct results *results, const struct oci_config *config, bool overlay, struct error *error)
{
    forget_unfit_report(results, config, overlay);
    remove_files(results);
    if (!*results->report && !results->report_fd)
        return 0;
    results->copy = memfd_create("csbx-report", MFD_CLOEXEC);
    return results->copy < 0 ? error_system(error, errno, "cannot make room for the report") : 0;
}

/* Returns 0 or -errno. */
static int send_report(struct results *results, const struct buffer *text)
{
    if (text->failed || !text->size)
        return -ENOMEM;
    /* A caller may read only once csbx has exited, and the job decides how long the report is. */
    if (text->size > DEFAULT_PIPE_BYTES)
        fcntl(results->report_fd, F_SETPIPE_SZ, (int)text->size);
    results->deadline = MAX(results->deadline, clock_now() + DRAIN_MESSAGE_GRACE);
    return drain_write(results->report_fd, text->data, text->size, &results->deadline);
}

int results_finish(struct results *results, int status, const char *failure)
{
    static const struct audit_counters nothing;
    if (results->state == RESULTS_FOREIGN || results->state == RESULTS_FINISHED)
        return status;
    if (failure && results->state == RESULTS_OLD)
        remove_files(results);
    results->state = RESULTS_FINISHED;

    AUTO_BUFFER struct buffer text = BUFFER_INIT(REPORT_MAX_BYTES);
    AUTO_CLOSE int copy = fd_take(&results->copy);
    if (copy >= 0 && (!failure || results->broker_refused) &&
        (lseek(copy, 0, SEEK_SET) || buffer_read_fd(&text, copy)))
        buffer_truncate(&text, 0);
    if (failure && !text.size)
        report_format(&text, &(struct report){"error", failure, status, .counters = &nothing});
    if (failure)
        replace_file(results->report, &text);

    int err = results->report_fd ? send_report(results, &text) : 0;
    if (err)
        log_error("--report-fd %d: %s", results->report_fd,
                  err == -ETIMEDOUT ? "the report was not read in time" : strerror(-err));
    return err && !status ? EXIT_SANDBOX_FAILED : status;
}
