#include "protocol/channel.h"

#include <errno.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/waiting.h"
#include "protocol/control.h"

static int take_greeting(int channel, uint32_t version, struct error *error)
{
    struct channel_greeting greeting;
    if (!waiting_for_input(channel, CONTROL_TIMEOUT))
        return error_set(error, ETIMEDOUT, "the sandbox does not answer; if it is paused, resume it");
    if (fd_receive(channel, &greeting, sizeof(greeting), NULL) != sizeof(greeting))
        return error_set(error, ESRCH, "the sandbox has ended");
    if (greeting.error == EBUSY)
        return error_set(error, EBUSY, "the sandbox is serving too many such requests; try again later");
    if (greeting.error == ENOMEM)
        return error_set(error, ENOMEM, "the sandbox is out of memory");
    if (greeting.error || greeting.version != version)
        return error_set(error, EPROTO, "the sandbox was created by another version of csbx");
    return 0;
}

int channel_connect(int connection, struct channel_request request, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, request.type | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "cannot open a channel to the sandbox");
    AUTO_CLOSE int own = ends[0];
    const struct control_request control = {.type = CONTROL_CHANNEL, .number = (int)request.kind};
    int err = control_send(connection, control, ends[1], error);
    fd_close(&ends[1]);
    if (!err)
        err = control_await(connection, CONTROL_TIMEOUT, NULL, error);
    if (!err)
        err = take_greeting(own, request.version, error);
    return err ? err : fd_take(&own);
}
