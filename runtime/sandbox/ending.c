/* The end of a sandbox: bringing it about, and finding out afterwards how it went. */
#include "runtime/sandbox/ending.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/whole_file.h"
#include "broker/results/report.h"
#include "protocol/sandbox_end.h"
#include "runtime/container/durable.h"
#include "runtime/sandbox/settings.h"
#include "runtime/sandbox/snapshot.h"

#define DIED "its processes were killed, or the host was restarted"

void sandbox_read_messages(const struct container *container, struct buffer *out)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(2 * MIB);
    durable_read(container, DURABLE_MESSAGES, &text, &(struct error){0});
    for (size_t at = 0, length; at < text.size; at += length + 1) {
        const char *line = text.data + at, *end = memchr(line, '\n', text.size - at);
        length = end ? (size_t)(end - line) : text.size - at;
        text_append_again(out, line, length);
        buffer_append(out, "\n", 1);
    }
}

struct ending {
    struct buffer report;
    bool reported; /* by the broker; otherwise `report` says that it died */
    bool complete; /* the results are all written */
};

static void free_ending(struct ending *ending)
{
    buffer_free(&ending->report);
}

static struct ending read_ending(const struct container *container)
{
    static const struct audit_counters nothing;
    struct ending ending = {.report = BUFFER_INIT(REPORT_MAX_BYTES + KIB)};
    durable_read(container, DURABLE_END, &ending.report, &(struct error){0});
    const char *text = buffer_text(&ending.report), *line_end = strchr(text, '\n');
    ending.reported = line_end;
    ending.complete = line_end && !strcmp(line_end + 1, SANDBOX_END_COMPLETE);
    buffer_truncate(&ending.report, line_end ? (size_t)(line_end + 1 - text) : 0);
    if (!ending.reported)
        report_format(&ending.report,
                      &(struct report){"error", DIED, EXIT_SANDBOX_FAILED, .counters = &nothing});
    return ending;
}

void sandbox_describe(const struct sandbox *sandbox, struct sandbox_description *out)
{
    *out = (struct sandbox_description){.status = container_status(&sandbox->container),
                                        .created = sandbox->container.record.created};
    if (out->status != CONTAINER_STOPPED)
        return;
    CLEANUP(free_ending) struct ending ending = read_ending(&sandbox->container);
    CLEANUP(json_free) struct json_document document;
    struct error ignored;
    if (json_parse(&document, buffer_text(&ending.report), ending.report.size, &ignored))
        return;
    struct json report = json_root(&document);
    snprintf(out->reason, sizeof(out->reason), "%s", json_string(json_member(report, "reason")));
    snprintf(out->message, sizeof(out->message), "%s", json_string(json_member(report, "message")));
}

int sandbox_explain_stop(const struct sandbox *sandbox, struct error *error)
{
    const char *name = sandbox->name;
    struct sandbox_description description;
    sandbox_describe(sandbox, &description);
    if (description.status == CONTAINER_CREATING)
        return error_set(error, ESRCH, "the sandbox %s is not ready yet", name);
    if (description.status != CONTAINER_STOPPED &&
        faccessat(sandbox->container.state.directory, STATE_CONTROL, F_OK, 0) &&
        !faccessat(sandbox->container.state.directory, STATE_RECORD, F_OK, 0))
        return error_set(
            error, ESRCH,
            "the sandbox %s is out of reach, since %s was wiped while it ran, as by a logout; csbx "
            "down %s still ends it and writes its results",
            name, sandbox->place.root, name);
    if (access(sandbox->container.record.durable, F_OK))
        return error_set(error, ESRCH, "the sandbox %s has been taken down", name);
    const char *why = description.message, *repeated = "the sandbox was stopped: ";
    why += strncmp(why, repeated, strlen(repeated)) ? 0 : strlen(repeated);
    return error_set(error, ESRCH, "the sandbox %s has stopped%s%s%s; csbx down %s removes it", name,
                     *why ? " (" : "", why, *why ? ")" : "", name);
}

bool sandbox_has_lost_results(const struct container *container)
{
    CLEANUP(free_ending) struct ending ending = read_ending(container);
    if (ending.reported)
        return !ending.complete;
    CLEANUP(sandbox_settings_free) struct sandbox_settings settings = {0};
    sandbox_settings_load(&settings, container, &(struct error){0});
    return settings.report || settings.changes;
}

static int judge_results(const struct sandbox *sandbox, const struct ending *ending, struct error *error)
{
    const char *report = sandbox->settings.report, *changes = sandbox->settings.changes;
    int err = report && !ending->reported
                  ? whole_file_publish(report, ending->report.data, ending->report.size, 0600)
                  : 0;
    if (changes && !ending->reported)
        return error_set(error, ENODATA, "the sandbox %s is removed, but --changes %s was not written: " DIED,
                         sandbox->name, changes);
    if (err)
        return error_set(error, ENODATA, "the sandbox %s is removed, but --report %s was not written: %s",
                         sandbox->name, report, strerror(-err));
    if (ending->reported && !ending->complete)
        return error_set(error, ENODATA, "the sandbox %s is removed, but not all of its results were written",
                         sandbox->name);
    return 0;
}

static int remove_stopped(struct sandbox *sandbox, const struct sandbox_remains *remains, struct error *error)
{
    CLEANUP(free_ending) struct ending ending = read_ending(&sandbox->container);
    if (remains && remains->report)
        buffer_append(remains->report, ending.report.data, ending.report.size);
    if (remains && remains->messages) {
        sandbox_read_messages(&sandbox->container, remains->messages);
        if (!ending.reported)
            buffer_printf(remains->messages, "csbx: the sandbox had stopped: " DIED "\n");
    }
    struct error loss;
    int lost = judge_results(sandbox, &ending, &loss);
    if (snapshot_delete_owned(sandbox, error) || container_delete(&sandbox->container, error))
        return -error->code;
    if (lost)
        *error = loss;
    return lost;
}

/* It asks before it takes the lock, so that a command that holds the lock and is stuck cannot keep it. */
int sandbox_down(struct sandbox *sandbox, const struct sandbox_remains *remains, struct error *error)
{
    struct container *container = &sandbox->container;
    int err = container->record.phase == CONTAINER_RUNNING ? container_end_lasting(container, error) : 0;
    if (!err)
        err = sandbox_lock(sandbox, error);
    if (err)
        return err;
    err = container_end_lasting(container, error) ?: remove_stopped(sandbox, remains, error);
    sandbox_unlock(sandbox);
    return err;
}
