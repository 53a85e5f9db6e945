#include "runtime/broker/broker.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"

#include "runtime/broker/sandbox.h"
#include "runtime/container.h"
#include "runtime/mounts.h"

struct broker {
    struct loop_watch control, signals;
    int network_channel;
    bool abandoned;
};

static struct broker broker;

static int make_channel(int *own, int *other, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    *own = ends[0];
    *other = ends[1];
    return 0;
}

/* The sentry and the first guest start as copies of this process, and are to know nothing of the host's. */
static void forget_environment(void)
{
    for (char **variable = environ; *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    clearenv();
}

static int create(struct broker_setup *setup, struct error *error)
{
    struct sentry_setup *sentry = &setup->sentry;
    int given[] = {setup->control,   setup->log,       sentry->stdio[0], sentry->stdio[1],
                   sentry->stdio[2], sentry->terminal, sentry->strace};
    int view;
    forget_environment();
    umask(0);
    if (fd_close_others(given, ARRAY_SIZE(given)) || setsid() < 0 || prctl(PR_SET_NAME, "csbx-broker"))
        return error_system(error, errno, "cannot set up the broker");
    int err = mounts_prepare(sentry, &view, error);
    if (!err)
        err = make_channel(&broker.network_channel, &sentry->network, error);
    if (!err)
        err = sandbox_create(sentry, error);
    if (!err)
        err = broker_network_prepare(&setup->network, error);
    if (err)
        return err;

    int kept[] = {setup->control,         setup->log,
                  sandbox_descriptor(),   sandbox_guest_procfs(),
                  broker.network_channel, setup->network.fd_folder};
    err = mounts_pivot(view) ?: fd_close_others(kept, ARRAY_SIZE(kept));
    return err ? error_system(error, -err, "cannot enter the root file system") : 0;
}

static void on_control(struct loop_watch *watch, uint32_t events)
{
    char start;
    if (fd_receive(watch->fd, &start, sizeof(start), NULL) > 0)
        sandbox_start();
    else
        broker.abandoned = true;
}

static void on_signal(struct loop_watch *watch, uint32_t events)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGCHLD)
        sandbox_reap();
    else if (!info.ssi_pid)
        sandbox_signal((int)info.ssi_signo);
}

static int start_serving(const struct broker_setup *setup, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    broker.control = (struct loop_watch){setup->control, on_control};
    broker.signals = (struct loop_watch){signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC), on_signal};
    int err = broker.signals.fd < 0 ? -errno : loop_init();
    struct loop_watch *const watches[] = {&broker.control, &broker.signals};
    for (size_t i = 0; !err && i < ARRAY_SIZE(watches); i++)
        err = loop_add(watches[i], EPOLLIN);
    if (err)
        return error_system(error, -err, "cannot start the broker");
    return sandbox_serve(error) ?: broker_network_start(broker.network_channel, &setup->network, error);
}

int broker_run(struct broker_setup *setup)
{
    struct error error = {0};
    log_redirect(setup->log);
    int err = create(setup, &error) ?: start_serving(setup, &error);
    if (fd_send(setup->control, err ? &error : &(struct error){0}, sizeof(error), -1) || err)
        return EXIT_SANDBOX_FAILED;
    while (!err && !broker.abandoned && !sandbox_has_ended())
        err = loop_turn();
    if (err || broker.abandoned)
        return EXIT_SANDBOX_FAILED;
    if (sandbox_failure())
        log_error("%s", sandbox_failure());
    return sandbox_exit_status();
}
