#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "broker/results/report.h"
#include "broker/results/result_file.h"
#include "runtime/cli/cli.h"
#include "runtime/sandbox/files.h"
#include "runtime/sandbox/settings.h"

static const char help[] =
    "Usage: csbx [FLAG...] down [OPTION...] NAME\n"
    "\n"
    "Ends a sandbox that `csbx up` made, waits for the --changes and the --report that were named there, "
    "and\n"
    "removes it. It fails if one of those is lost. They can also be asked for now:\n"
    "\n"
    "  --changes FILE  write what it changed, as a layer tar; if that fails, the sandbox stays\n"
    "  --report FILE   write how it ended and what it used, as JSON\n"
    "  --report-fd N   write that report to this open descriptor\n";

struct down {
    struct policy asked; /* only its results are set */
    struct result_file report, changes;
    struct sandbox sandbox;
};

static void down_free(struct down *down)
{
    fd_close(&down->report.directory);
    fd_close(&down->changes.directory);
    sandbox_close(&down->sandbox);
    policy_free(&down->asked);
}

/* A file that `up` has named too is the broker's to write, and it may have done so already. */
static bool is_new(const char *path, const char *of_up)
{
    return path && !result_file_same_path(path, of_up);
}

/* The sandbox stays paused, so that nothing is changed between this and its end. */
static int write_changes(struct down *down, struct error *error)
{
    struct sandbox *sandbox = &down->sandbox;
    int err = sandbox_pause(sandbox, error);
    if (err && err != -EALREADY)
        return error_prefix(error, "--changes");
    bool was_running = !err;
    err = result_file_prepare(&down->changes, "--changes", down->asked.changes, NULL, false, error);
    AUTO_CLOSE int file = err ? -1 : result_file_begin(&down->changes);
    if (!err && file >= 0 && sandbox_export_changes(sandbox, file, error)) {
        err = result_file_end(&down->changes, error_prefix(error, "--changes"));
    } else if (!err) {
        err = file < 0 ? file : result_file_end(&down->changes, (int)errno_result(fsync(file)));
        if (err)
            error_system(error, -err, "--changes: %s", down->asked.changes);
    }
    if (err && was_running)
        sandbox_resume(sandbox, &(struct error){0});
    return err;
}

static int write_report(struct down *down, const struct buffer *text, struct error *error)
{
    int err = down->report.directory < 0 ? 0 : result_file_write(&down->report, text);
    if (err)
        return error_system(error, -err, "--report: %s", down->asked.report);
    int fd = down->asked.report_fd;
    err = fd ? fd_write_all(fd, text->data, text->size) : 0;
    return err ? error_system(error, -err, "--report-fd %d", fd) : 0;
}

static int take_down(struct down *down, struct error *error)
{
    const struct policy *asked = &down->asked;
    if (result_file_same_path(asked->report, asked->changes))
        return error_set(error, EINVAL, "--report and --changes name one file; give each its own");
    const struct sandbox_settings *settings = &down->sandbox.settings;
    bool has_report = is_new(asked->report, settings->report),
         has_changes = is_new(asked->changes, settings->changes);
    if ((has_report && sandbox_settings_check_result(settings, "--report", asked->report, error)) ||
        (has_changes && sandbox_settings_check_result(settings, "--changes", asked->changes, error)))
        return -error->code;
    if (has_report && result_file_prepare(&down->report, "--report", asked->report, NULL, false, error))
        return -error->code;
    if (has_changes && write_changes(down, error))
        return -error->code;

    AUTO_BUFFER struct buffer report = BUFFER_INIT(REPORT_MAX_BYTES), messages = BUFFER_INIT(GIB);
    struct error later;
    int err = sandbox_down(&down->sandbox, &(struct sandbox_remains){&report, &messages}, error);
    fd_write_all(STDERR_FILENO, messages.data, messages.size);
    int unwritten = report.size ? write_report(down, &report, err ? &later : error) : 0;
    return err ?: unwritten;
}

int cli_down(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    const char *values[3] = {0};
    const struct cli_flag flags[] = {{"changes", .value = &values[0]},
                                     {"report", .value = &values[1]},
                                     {"report-fd", .value = &values[2]},
                                     {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    CLEANUP(down_free)
    struct down down = {.report = RESULT_FILE_INIT, .changes = RESULT_FILE_INIT, .sandbox = SANDBOX_INIT};
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        if (values[i] && policy_set_option(&down.asked, flags[i].name, values[i], error))
            return -error->code;
    struct sandbox_place place;
    return sandbox_place_find(&place, options->state_root, error)
               ?: sandbox_open(&down.sandbox, &place, argv[optind], error) ?: take_down(&down, error);
}
