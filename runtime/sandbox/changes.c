#include "runtime/sandbox/changes.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/waiting.h"
#include "policy/changes_context.h"
#include "protocol/changes_assembly.h"
#include "protocol/channel.h"
#include "protocol/control.h"
#include "protocol/live_changes.h"
#include "runtime/sandbox/files.h"

/* How long the sentry may send nothing. It may have to copy or hash large files first. */
#define EXPORT_TIMEOUT (600 * SECOND)
/* How long the sentry, and so every guest, waits for this process to read. */
#define STALL_TIMEOUT (10 * SECOND)

int sandbox_changes_open(struct sandbox_changes *changes, const struct sandbox *sandbox, struct error *error)
{
    const struct channel_request request = {CHANNEL_CHANGES, LIVE_CHANGES_VERSION, SOCK_SEQPACKET};
    changes->control = sandbox_connect(sandbox, error);
    changes->channel =
        changes->control < 0 ? changes->control : channel_connect(changes->control, request, error);
    return MIN(changes->channel, 0);
}

void sandbox_changes_close(struct sandbox_changes *changes)
{
    fd_close(&changes->channel);
    fd_close(&changes->control);
}

/* Returns 0 or -errno, which is -ESRCH if the sentry has closed the channel. */
static int take_answer(const struct sandbox_changes *changes)
{
    int32_t code;
    if (!waiting_for_input(changes->channel, CONTROL_TIMEOUT))
        return -ETIMEDOUT;
    if (fd_receive(changes->channel, &code, sizeof(code), NULL) != sizeof(code))
        return -ESRCH;
    return code >= 0 && code <= EHWPOISON ? -code : -EPROTO;
}

static int explain(int err, const char *doing, struct error *error)
{
    if (err == -ESRCH || err == -EPIPE)
        return error_set(error, ESRCH, "%s: the sandbox has ended, or was rolled back", doing);
    return err ? error_system(error, -err, "%s", doing) : 0;
}

static int receive_layer(int stream, struct changes_assembly *assembly, uint64_t room)
{
    for (;;) {
        char chunk[64 * KIB];
        if (!waiting_for_input(stream, EXPORT_TIMEOUT))
            return -ETIMEDOUT;
        ssize_t size = errno_result(TEMP_FAILURE_RETRY(read(stream, chunk, sizeof(chunk))));
        if (size <= 0)
            return (int)size;
        int err = assembly->received > room ? -ENOSPC : changes_assembly_add(assembly, chunk, (size_t)size);
        if (err)
            return err;
    }
}

static int finish_layer(const struct sandbox *sandbox, struct changes_assembly *assembly, uint64_t *lost)
{
    const struct sandbox_settings *settings = &sandbox->settings;
    const struct policy policy = {.mounts = settings->mounts,
                                  .mount_count = settings->mount_count,
                                  .audit = (char *)settings->audit,
                                  .report = (char *)settings->report,
                                  .changes = (char *)settings->changes};
    AUTO_BUFFER struct buffer context = BUFFER_INIT(GIB);
    changes_append_context(&context, &policy, settings->rootfs);
    return changes_assembly_finish(assembly, &context, lost);
}

int sandbox_changes_export(const struct sandbox_changes *changes, const struct sandbox *sandbox,
                           bool to_apply, int fd, struct error *error)
{
    const struct live_changes_request request = {
        to_apply ? LIVE_CHANGES_EXPORT_TO_APPLY : LIVE_CHANGES_EXPORT, .room = changes_measure_room(fd)};
    const struct timeval stall = time_to_timeval(STALL_TIMEOUT);
    struct changes_assembly assembly = {.file = fd};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    AUTO_CLOSE int stream = ends[0];
    int err = (int)errno_result(setsockopt(ends[1], SOL_SOCKET, SO_SNDTIMEO, &stall, sizeof(stall)))
                  ?: fd_send(changes->channel, &request, sizeof(request), ends[1]);
    fd_close(&ends[1]);
    if (!err && (err = receive_layer(stream, &assembly, request.room)))
        return explain(err, "cannot store the sandbox's changes", error);
    err = err ?: take_answer(changes);
    if (err == -ENOSPC)
        return error_set(
            error, ENOSPC,
            "the sandbox has no room for its own copies of the files that it has moved, which it "
            "needs to run on after an apply; make room in it");
    uint64_t lost = 0;
    err = err ?: finish_layer(sandbox, &assembly, &lost);
    if (!err && lost)
        return error_set(error, ENODATA,
                         "the sandbox's changes lack a part of %" PRIu64
                         " file%s, which `csbx changes` names",
                         lost, lost == 1 ? "" : "s");
    return explain(err, "cannot take the sandbox's changes", error);
}

int sandbox_changes_note_applied(const struct sandbox_changes *changes, int records, struct error *error)
{
    const struct live_changes_request request = {.type = LIVE_CHANGES_APPLIED};
    int err = fd_send(changes->channel, &request, sizeof(request), records) ?: take_answer(changes);
    return explain(err, "cannot tell the sandbox what was applied", error);
}

int sandbox_export_changes(struct sandbox *sandbox, int fd, struct error *error)
{
    CLEANUP(sandbox_changes_close) struct sandbox_changes changes = SANDBOX_CHANGES_INIT;
    return sandbox_changes_open(&changes, sandbox, error)
               ?: sandbox_changes_export(&changes, sandbox, false, fd, error);
}
