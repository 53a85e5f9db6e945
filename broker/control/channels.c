#include "broker/control/channels.h"

#include <errno.h>

#include "broker/control/workload_internal.h"

int channels_pass_on(int kind, int socket, struct error *error)
{
    if (!workload_is_running())
        return error_set(error, ESRCH, "the sandbox has ended");
    const struct sentry_message message = {.type = MESSAGE_CHANNEL, .number = kind};
    int err = socket < 0 ? -EMFILE : channel_send_with(NULL, 0, &message, socket);
    return err ? error_system(error, -err, "cannot open a channel to the sentry") : 0;
}
