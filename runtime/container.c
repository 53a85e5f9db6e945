#include "runtime/container.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "runtime/broker/broker.h"
#include "runtime/host.h"
#include "runtime/namespaces.h"
#include "runtime/state.h"
#include "sentry/syscalls/restrictions.h"

static int open_streams(struct container *container, const struct runtime_options *options,
                        struct broker_setup *setup, struct error *error)
{
    struct streams *streams = &container->streams;
    const struct oci_process *process = &container->config->process;
    if (process->terminal && console_open(&container->console, process, error))
        return -error->code;
    setup->sentry.terminal = container->console.slave;
    for (int fd = 0; fd < 3; fd++)
        setup->sentry.stdio[fd] = process->terminal ? -1 : streams_add(streams, fd, fd == STDIN_FILENO);
    setup->log = streams_add(streams, log_fd(), false);

    AUTO_CLOSE int file = options->strace_file
                              ? open(options->strace_file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)
                              : -1;
    if (options->strace_file && file < 0)
        return error_system(error, errno, "--strace: %s", options->strace_file);
    setup->sentry.strace =
        options->strace ? streams_add(streams, file < 0 ? STDERR_FILENO : file, false) : -1;
    return streams->error ? error_system(error, streams->error, "cannot pass on the standard streams") : 0;
}

static int await_creation(const struct container *container, struct error *error)
{
    if (fd_receive(container->control, error, sizeof(*error), NULL) != sizeof(*error))
        return error_set(error, ECHILD, "the broker ended while it was setting up the container");
    return -error->code;
}

int container_create(struct container *container, const struct runtime_options *options,
                     const struct container_request *request, struct error *error)
{
    struct broker_setup setup = {.sentry.options = options->sentry};
    const char *id = request->id;
    container->config = request->config;
    int err = host_check_config(container->config, error);
    if (!err)
        err = restrictions_compile(&container->config->seccomp, &options->policy.denied_syscalls, error);
    if (!err)
        err = host_choose_platform(options->platform, &setup.sentry.options.notify, error);
    if (err)
        return err;

    /*
     * From here on a signal must not end this process before it has cleaned up. They wait for the workload.
     */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    err = id ? state_create(options->state_root, id, &container->state, error) : 0;
    if (!err)
        err = open_streams(container, options, &setup, error);
    if (err)
        return err;

    int control[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control))
        return error_system(error, errno, "socketpair");
    container->control = control[0];
    setup.control = control[1];
    setup.sentry.config = container->config;
    setup.sentry.policy = &options->policy;
    setup.network = broker_network_terms(&setup.sentry);
    container->broker = namespaces_fork(container->config, error);
    if (!container->broker)
        _exit(broker_run(&setup));
    fd_close(&setup.control);
    fd_close(&container->console.slave);
    return container->broker < 0 ? container->broker : await_creation(container, error);
}

int container_start(struct container *container, struct error *error)
{
    int err = loop_init();
    if (err)
        return error_system(error, -err, "epoll");
    if (container->config->process.terminal && console_attach(&container->console, error))
        return -error->code;
    err = streams_start(&container->streams) ?: fd_send(container->control, "", 1, -1);
    return err ? error_system(error, -err, "cannot start the container") : 0;
}

struct waiting {
    struct loop_watch signals;
    struct container *container;
    int status;
};

static void on_signal(struct loop_watch *watch, uint32_t events)
{
    struct waiting *waiting = container_of(watch, struct waiting, signals);
    struct container *container = waiting->container;
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGCHLD) {
        if (waitpid(container->broker, &waiting->status, WNOHANG) > 0)
            container->broker = 0;
    } else if (info.ssi_signo == SIGWINCH && container->config->process.terminal) {
        console_resize(&container->console);
    } else if (info.ssi_pid != (uint32_t)getpid()) {
        kill(container->broker, (int)info.ssi_signo);
    }
}

int container_wait(struct container *container)
{
    sigset_t all;
    sigfillset(&all);
    struct waiting waiting = {{signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC), on_signal}, container, 0};
    int err = waiting.signals.fd < 0 ? -errno : loop_add(&waiting.signals, EPOLLIN);
    while (!err && container->broker > 0)
        err = loop_turn();
    loop_remove(&waiting.signals);
    fd_close(&waiting.signals.fd);

    if (!err && WIFEXITED(waiting.status))
        return WEXITSTATUS(waiting.status);
    if (err)
        log_error("cannot wait for the container: %s", strerror(-err));
    else
        log_error("the broker was killed by signal %d, and the container with it", WTERMSIG(waiting.status));
    return EXIT_SANDBOX_FAILED;
}

void container_delete(struct container *container)
{
    if (container->broker > 0) {
        kill(container->broker, SIGKILL);
        waitpid(container->broker, NULL, 0);
    }
    fd_close(&container->control);
    console_close(&container->console);
    streams_finish(&container->streams);
    state_delete(container->state);
    if (container->config)
        oci_config_free(container->config);
    *container = CONTAINER_INIT;
}

int container_run(const struct runtime_options *options, const struct container_request *request,
                  struct error *error)
{
    struct container container = CONTAINER_INIT;
    int status = container_create(&container, options, request, error) ?: container_start(&container, error);
    if (!status)
        status = container_wait(&container);
    container_delete(&container);
    return status;
}
