#include <errno.h>

#include "base/fd.h"
#include "base/waiting.h"
#include "protocol/control.h"
#include "protocol/flat_process.h"

static int transport_error(int code, struct error *error)
{
    if (code == EPIPE || code == ECONNRESET)
        return error_set(error, ESRCH, "container not running");
    return error_system(error, code, "cannot talk to the container's broker");
}

int control_send(int connection, struct control_request request, int fd, struct error *error)
{
    request.version = CONTROL_VERSION;
    int err = fd_send(connection, &request, sizeof(request), fd);
    return err ? transport_error(-err, error) : 0;
}

int control_await(int connection, int64_t timeout, int *status, struct error *error)
{
    if (!waiting_for_input(connection, timeout))
        return error_set(error, ETIMEDOUT, "the container's broker does not answer (delete --force ends it)");
    struct control_reply reply;
    ssize_t size = fd_receive(connection, &reply, sizeof(reply), NULL);
    /* A broker that has left a request unread resets the connection, which is reported ahead of its reply. */
    if (size == -ECONNRESET)
        size = fd_receive(connection, &reply, sizeof(reply), NULL);
    if (size <= 0)
        return transport_error(size ? (int)-size : EPIPE, error);
    if (size != sizeof(reply))
        return transport_error(EPROTO, error);
    if (status)
        *status = reply.status;
    error_validate(&reply.error);
    if (reply.error.code)
        *error = reply.error;
    return -reply.error.code;
}

int control_ask(int connection, struct control_request request, int64_t timeout, struct error *error)
{
    return control_send(connection, request, -1, error) ?: control_await(connection, timeout, NULL, error);
}

static int attach(int connection, enum control_type type, const int *fds, size_t count, struct error *error)
{
    int err = 0;
    for (size_t i = 0; !err && i < count; i++)
        err = control_send(connection, (struct control_request){.type = type}, fds[i], error);
    return err;
}

int control_send_process(int connection, enum control_type type, int flat,
                         const struct guest_streams *streams, struct error *error)
{
    if (flat < 0)
        return error_system(error, -flat, "cannot pass on the process");
    int err = streams->terminal >= 0 ? attach(connection, CONTROL_EXEC_TERMINAL, &streams->terminal, 1, error)
                                     : attach(connection, CONTROL_EXEC_STREAM, streams->stdio,
                                              ARRAY_SIZE(streams->stdio), error);
    if (!err)
        err = attach(connection, CONTROL_EXEC_STREAM, streams->preserved, streams->preserved_count, error);
    return err ? err : attach(connection, type, &flat, 1, error);
}

int control_exec(int connection, const struct oci_process *process, const struct guest_streams *streams,
                 struct error *error)
{
    AUTO_CLOSE int flat = flat_process_write(process);
    return control_send_process(connection, CONTROL_EXEC, flat, streams, error)
               ?: control_await(connection, TIME_NEVER, NULL, error);
}
