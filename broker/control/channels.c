#include "broker/control/channels.h"

#include <errno.h>
#include <limits.h>
#include <unistd.h>

#include "broker/audit/sink.h"
#include "broker/control/workload_internal.h"

int channels_pass_on(int kind, int socket, struct error *error)
{
    if (!workload_is_running())
        return error_set(error, ESRCH, "the sandbox has ended");
    const struct sentry_message message = {.type = MESSAGE_CHANNEL, .number = kind};
    int err = socket < 0 ? -EMFILE : channel_send_with(NULL, 0, &message, socket);
    return err ? error_system(error, -err, "cannot open a channel to the sentry") : 0;
}

int channels_audit_snapshot(bool is_rollback, int name_file, struct error *error)
{
    char name[NAME_MAX + 1] = "";
    if (!workload_is_running())
        return error_set(error, ESRCH, "the sandbox has ended");
    if (pread(name_file, name, NAME_MAX, 0) < 0)
        return error_system(error, errno, "cannot record the snapshot in the audit log");
    audit_sink_add(
        (struct audit_actor){0},
        (struct audit_record){AUDIT_SNAPSHOT, is_rollback ? AUDIT_ROLLBACK : AUDIT_CREATE, .subject = name});
    return 0;
}
