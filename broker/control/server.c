#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/memory.h"
#include "broker/broker.h"
#include "broker/control/channels.h"
#include "broker/control/server.h"
#include "broker/control/steps.h"
#include "broker/control/workload.h"
#include "broker/limits/ceilings.h"
#include "broker/limits/lifetime.h"
#include "broker/net/changes.h"
#include "broker/net/network.h"
#include "broker/proxy/process.h"
#include "protocol/control.h"
#include "protocol/flat_process.h"

#define STANDARD_STREAMS 3
#define ACCEPT_RETRY (100 * MILLISECOND)

/* What a handler returns when no reply is due now. */
#define NO_REPLY 1

struct client {
    struct loop_watch watch;
    int attached; /* the descriptor attached to the current request, or -1 */
    struct workload_exec exec;
    bool has_exec;
    struct step_record *step; /* or NULL */
    int terminal;
    int streams[STANDARD_STREAMS + GUEST_MAX_PRESERVED];
    size_t stream_count;
    bool lost_stream;
    bool is_tied;     /* see CONTROL_TIE */
    bool has_channel; /* and so keeps the sandbox from being idle */
};

static struct {
    struct loop_watch listener;
    struct timer accept_again;
    struct client *owner;   /* the creator, until it detaches */
    struct client *holder;  /* waits for the guests to be held */
    struct client *starter; /* waits for the program to be loaded */
    bool started;
} server;

int control_reply(int connection, const struct error *failure, int status)
{
    struct control_reply reply = {failure ? *failure : (struct error){0}, status};
    int err = fd_send(connection, &reply, sizeof(reply), -1);
    /* Otherwise the client would wait for the lost reply for ever. */
    if (err)
        shutdown(connection, SHUT_RDWR);
    return err;
}

static void drop_streams(struct client *client)
{
    fd_close(&client->terminal);
    while (client->stream_count)
        fd_close(&client->streams[--client->stream_count]);
    client->lost_stream = false;
}

/* Returns 0, NO_REPLY or -errno. */
typedef int control_handler(struct client *client, const struct control_request *request,
                            struct error *error);

static int on_detach(struct client *client, const struct control_request *request, struct error *error)
{
    if (client == server.owner)
        server.owner = NULL;
    return 0;
}

static void on_loaded(void)
{
    if (server.starter)
        control_reply(server.starter->watch.fd, NULL, 0);
    server.starter = NULL;
}

/* Whoever calls `start` may signal the program next. The creator does not wait: it has streams to copy. */
static int on_start(struct client *client, const struct control_request *request, struct error *error)
{
    if (server.started)
        return error_set(error, EALREADY, "cannot start an already running container");
    if (!workload_is_running())
        return error_set(error, ESRCH, "cannot start a container that has stopped");
    server.started = true;
    int err = broker_start_workload(error);
    if (err || client == server.owner)
        return err;
    server.starter = client;
    workload_await_loading(on_loaded);
    return NO_REPLY;
}

static int on_signal(struct client *client, const struct control_request *request, struct error *error)
{
    int signal = request->number;
    if ((request->type == CONTROL_SIGNAL || signal == SIGKILL) && lifetime_signal(signal))
        return 0;
    /* Before its start the first process has no handlers, and as a pid 1 would never notice these. */
    if (signal == SIGKILL || (workload_signal_asks_to_end(signal) && !server.started))
        workload_kill();
    else if (signal && request->type == CONTROL_SIGNAL_ALL)
        workload_signal_all(signal);
    else if (signal)
        workload_signal(signal);
    return 0;
}

static void on_held(void)
{
    if (server.holder)
        control_reply(server.holder->watch.fd, NULL, 0);
    server.holder = NULL;
}

static int on_hold(struct client *client, const struct control_request *request, struct error *error)
{
    server.holder = client;
    workload_hold(on_held);
    return NO_REPLY;
}

static int on_release(struct client *client, const struct control_request *request, struct error *error)
{
    workload_release();
    return 0;
}

static int on_update(struct client *client, const struct control_request *request, struct error *error)
{
    broker_update(&request->resources);
    return 0;
}

static void on_exec_started(struct workload_exec *exec, const struct error *failure)
{
    struct client *client = container_of(exec, struct client, exec);
    client->has_exec = !failure;
    control_reply(client->watch.fd, failure, 0);
}

static void on_exec_exited(struct workload_exec *exec, int status)
{
    struct client *client = container_of(exec, struct client, exec);
    client->has_exec = false;
    control_reply(client->watch.fd, NULL, status);
}

/* The descriptors that have come for an exec or a step. */
static int sort_streams(struct client *client, struct guest_streams *out, struct error *error)
{
    size_t standard = client->terminal < 0 ? STANDARD_STREAMS : 0;
    if (client->has_exec || client->step)
        return error_set(error, EBUSY, "a connection to the broker runs one process at a time");
    if (client->lost_stream || client->attached < 0 || client->stream_count < standard)
        return error_set(error, EMFILE, "the broker could not take the process's descriptors");
    *out = (struct guest_streams){
        client->terminal, {-1, -1, -1}, client->streams + standard, client->stream_count - standard};
    memcpy(out->stdio, client->streams, standard * sizeof(int));
    return 0;
}

static int start_exec(struct client *client, struct error *error)
{
    struct guest_streams streams;
    if (sort_streams(client, &streams, error))
        return -error->code;
    AUTO_FREE struct oci_process *process = NULL;
    int err = flat_process_read(client->attached, &process);
    if (err)
        return error_system(error, -err, "the broker cannot read the process");

    client->exec = (struct workload_exec){.started = on_exec_started, .exited = on_exec_exited};
    broker_network_settle();
    err = workload_exec(&client->exec, process, &streams, error);
    client->has_exec = !err;
    return err;
}

static int on_exec(struct client *client, const struct control_request *request, struct error *error)
{
    int err = start_exec(client, error);
    drop_streams(client);
    return err ? err : NO_REPLY;
}

static int on_step(struct client *client, const struct control_request *request, struct error *error)
{
    struct guest_streams streams;
    broker_network_settle();
    int err = sort_streams(client, &streams, error)
                  ?: steps_start(client->watch.fd, client->attached, &streams, &client->step, error);
    drop_streams(client);
    return err ? err : NO_REPLY;
}

static int on_exec_descriptor(struct client *client, const struct control_request *request,
                              struct error *error)
{
    if (client->attached < 0 || client->stream_count == ARRAY_SIZE(client->streams)) {
        client->lost_stream = true;
    } else if (request->type == CONTROL_EXEC_STREAM) {
        client->streams[client->stream_count++] = fd_take(&client->attached);
    } else {
        fd_close(&client->terminal);
        client->terminal = fd_take(&client->attached);
    }
    return NO_REPLY;
}

static int on_exec_signal(struct client *client, const struct control_request *request, struct error *error)
{
    if (client->step && request->number)
        steps_signal(client->step, request->number, request->type == CONTROL_STEP_SIGNAL);
    else if (client->has_exec && request->number)
        workload_exec_signal(&client->exec, request->number);
    return NO_REPLY;
}

static int on_exec_resized(struct client *client, const struct control_request *request, struct error *error)
{
    if (client->has_exec || client->step)
        workload_terminals_resized();
    return NO_REPLY;
}

static int on_channel(struct client *client, const struct control_request *request, struct error *error)
{
    if (!client->has_channel)
        lifetime_activity_begin();
    client->has_channel = true;
    return channels_pass_on(request->number, client->attached, error);
}

static int on_audit_snapshot(struct client *client, const struct control_request *request,
                             struct error *error)
{
    return channels_audit_snapshot(request->number, client->attached, error);
}

static int on_set_timeout(struct client *client, const struct control_request *request, struct error *error)
{
    if (!workload_is_running())
        return error_set(error, ESRCH, "the sandbox has ended");
    lifetime_set_timeout(request->timeout);
    return 0;
}

static int on_usage(struct client *client, const struct control_request *request, struct error *error)
{
    struct sandbox_usage usage = ceilings_usage();
    int err = fd_write_all(client->attached, &usage, sizeof(usage));
    return err ? error_system(error, -err, "cannot pass on the usage") : 0;
}

static int on_network(struct client *client, const struct control_request *request, struct error *error)
{
    return network_changes_serve(request, &client->attached, error);
}

static int on_tie(struct client *client, const struct control_request *request, struct error *error)
{
    client->is_tied = true;
    return 0;
}

static int on_secret(struct client *client, const struct control_request *request, struct error *error)
{
    return proxy_pass_secret(client->attached, error);
}

static control_handler *const handlers[CONTROL_TYPE_COUNT] = {
    [CONTROL_DETACH] = on_detach,
    [CONTROL_START] = on_start,
    [CONTROL_SIGNAL] = on_signal,
    [CONTROL_SIGNAL_ALL] = on_signal,
    [CONTROL_HOLD] = on_hold,
    [CONTROL_RELEASE] = on_release,
    [CONTROL_UPDATE] = on_update,
    [CONTROL_EXEC] = on_exec,
    [CONTROL_EXEC_TERMINAL] = on_exec_descriptor,
    [CONTROL_EXEC_STREAM] = on_exec_descriptor,
    [CONTROL_EXEC_SIGNAL] = on_exec_signal,
    [CONTROL_EXEC_RESIZED] = on_exec_resized,
    [CONTROL_CHANNEL] = on_channel,
    [CONTROL_NETWORK] = on_network,
    [CONTROL_PUBLISH] = on_network,
    [CONTROL_DIAL] = on_network,
    [CONTROL_SECRET] = on_secret,
    [CONTROL_SET_TIMEOUT] = on_set_timeout,
    [CONTROL_USAGE] = on_usage,
    [CONTROL_STEP] = on_step,
    [CONTROL_STEP_SIGNAL] = on_exec_signal,
    [CONTROL_TIE] = on_tie,
    [CONTROL_AUDIT_SNAPSHOT] = on_audit_snapshot,
};

static void remove_client(struct client *client)
{
    if (client->is_tied)
        lifetime_signal(SIGTERM);
    if (client->step)
        steps_release(client->step);
    if (client->has_exec)
        workload_exec_forget(&client->exec);
    if (client->has_channel)
        lifetime_activity_end();
    if (client == server.starter)
        server.starter = NULL;
    if (client == server.holder)
        server.holder = NULL;
    if (client == server.owner) {
        server.owner = NULL;
        workload_kill();
    }
    drop_streams(client);
    loop_remove(&client->watch);
    fd_close(&client->watch.fd);
    memory_free(client);
}

static bool is_understood(const struct control_request *request)
{
    bool has_port = request->type == CONTROL_PUBLISH || request->type == CONTROL_DIAL;
    return request->version == CONTROL_VERSION && request->type < CONTROL_TYPE_COUNT &&
           request->number >= 0 && request->number <= (has_port ? UINT16_MAX : NSIG - 1);
}

static void on_request(struct loop_watch *watch, uint32_t events)
{
    struct client *client = container_of(watch, struct client, watch);
    struct control_request request;
    ssize_t size = fd_receive(watch->fd, &request, sizeof(request), &client->attached);
    /*
     * A client that has left a reply unread resets the connection, which is reported ahead of its requests.
     */
    if (size == -EAGAIN || size == -ECONNRESET)
        return;
    if (size <= 0 && size != -EMSGSIZE) {
        fd_close(&client->attached);
        remove_client(client);
        return;
    }
    struct error error;
    int result = size == sizeof(request) && is_understood(&request)
                     ? handlers[request.type](client, &request, &error)
                     : error_set(&error, EPROTO, "the container was created by another version of csbx");
    fd_close(&client->attached);
    if (result != NO_REPLY)
        control_reply(watch->fd, result ? &error : NULL, 0);
}

/* Takes ownership of `connection` on success. */
static struct client *add_client(int connection)
{
    struct client *client = memory_alloc(sizeof(*client));
    if (!client)
        return NULL;
    client->watch = (struct loop_watch){connection, on_request};
    client->attached = client->terminal = -1;
    if (!fcntl(connection, F_SETFL, O_NONBLOCK) && !loop_add(&client->watch, EPOLLIN))
        return client;
    memory_free(client);
    return NULL;
}

static void on_connection(struct loop_watch *watch, uint32_t events)
{
    int connection = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    /* Out of descriptors, the listener would stay ready and keep the broker spinning. */
    if (connection < 0 && errno != EAGAIN) {
        loop_remove(watch);
        loop_arm(&server.accept_again, clock_now() + ACCEPT_RETRY);
    }
    if (connection >= 0 && !add_client(connection))
        fd_close(&connection);
}

static void accept_again(struct timer *timer)
{
    if (loop_add(&server.listener, EPOLLIN))
        loop_arm(timer, clock_now() + ACCEPT_RETRY);
}

int control_serve(int creator, int listener, struct error *error)
{
    server.listener = (struct loop_watch){listener, on_connection};
    server.accept_again.expire = accept_again;
    server.owner = add_client(creator);
    int err = server.owner ? 0 : -ENOMEM;
    /* The broker itself calls listen(), so that a client can learn its pid from SO_PEERCRED. */
    if (!err && listener >= 0)
        err = listen(listener, SOMAXCONN) ? -errno : loop_add(&server.listener, EPOLLIN);
    return err ? error_system(error, -err, "cannot serve the control socket") : 0;
}
