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

#include "runtime/broker/spawn.h"
#include "runtime/container.h"
#include "runtime/mounts.h"

#define SIGNAL_EXIT_BASE 128
#define LAST_FAULT_SIGNAL SIGSEGV

struct broker {
    struct loop_watch control, sentry_channel, signals;
    int network_channel;
    pid_t sentry, guest; /* 0 once reaped */
    int sentry_status, guest_status;
    bool finished; /* the sentry has said so */
    int fatal_signal;
    bool abandoned;
};

static struct broker broker;

/* The sentry may be broken, and must not be able to make the broker wait. */
static void tell_sentry(enum sentry_message_type type, int number, int fd)
{
    struct sentry_message message = {.type = type, .number = number};
    fd_send(broker.sentry_channel.fd, &message, sizeof(message), fd);
}

static int expect_from_sentry(enum sentry_message_type type, struct error *error)
{
    struct sentry_message message;
    ssize_t size = fd_receive(broker.sentry_channel.fd, &message, sizeof(message), NULL);
    if (size == sizeof(message) && message.type == type)
        return 0;
    if (size != sizeof(message) || message.type != MESSAGE_FAILED)
        return error_set(error, ECHILD, "the sentry ended while it was setting up the container");
    error_set(error, message.error.code, "%.*s", (int)sizeof(message.error.text) - 1, message.error.text);
    error->status = message.error.status == 126 || message.error.status == 127 ? message.error.status : 0;
    return -error->code;
}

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

static int start_guest(struct broker_setup *setup, struct error *error)
{
    CLEANUP(guest_start_close) struct guest_start start = GUEST_START_INIT;
    int err = spawn_guest(&setup->sentry, &start, error);
    if (err)
        return err;
    broker.guest = start.pid;
    tell_sentry(MESSAGE_GUEST, start.pid_for_sentry, start.procfs);
    err = expect_from_sentry(MESSAGE_TRACING, error);
    if (err)
        return err;
    guest_release(&start);
    err = expect_from_sentry(MESSAGE_CREATED, error);
    if (err)
        guest_explain_failure(&start, error);
    return err;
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
        err = make_channel(&broker.sentry_channel.fd, &sentry->broker, error);
    if (!err)
        err = make_channel(&broker.network_channel, &sentry->network, error);
    if (!err)
        err = spawn_sentry(sentry, &broker.sentry, error);
    if (!err)
        err = start_guest(setup, error);
    if (!err)
        err = broker_network_prepare(&setup->network, error);
    if (err)
        return err;

    int kept[] = {setup->control, setup->log, broker.sentry_channel.fd, broker.network_channel,
                  setup->network.fd_folder};
    err = mounts_pivot(view) ?: fd_close_others(kept, ARRAY_SIZE(kept));
    return err ? error_system(error, -err, "cannot enter the root file system") : 0;
}

static void on_control(struct loop_watch *watch, uint32_t events)
{
    char start;
    if (fd_receive(watch->fd, &start, sizeof(start), NULL) > 0)
        tell_sentry(MESSAGE_START, 0, -1);
    else
        broker.abandoned = true;
}

/* The sentry has one thing to say from here on. Whatever else comes, it is not listened to again. */
static void on_sentry_message(struct loop_watch *watch, uint32_t events)
{
    struct sentry_message message;
    ssize_t size = fd_receive(watch->fd, &message, sizeof(message), NULL);
    if (size == sizeof(message) && message.type == MESSAGE_FINISHED) {
        broker.finished = true;
        broker.fatal_signal = message.number > 0 && message.number <= LAST_FAULT_SIGNAL ? message.number : 0;
    }
    if (size != -EAGAIN)
        loop_remove(watch);
}

static void reap_children(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
        if (pid == broker.guest) {
            broker.guest = 0;
            broker.guest_status = status;
        } else if (pid == broker.sentry) {
            broker.sentry = 0;
            broker.sentry_status = status;
        }
    }
}

static void on_signal(struct loop_watch *watch, uint32_t events)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
        return;
    if (info.ssi_signo == SIGCHLD)
        reap_children();
    else if (broker.guest && !info.ssi_pid && !kill(broker.guest, (int)info.ssi_signo))
        tell_sentry(MESSAGE_SIGNALLED, 0, -1);
}

static int start_serving(const struct broker_setup *setup, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    broker.control = (struct loop_watch){setup->control, on_control};
    broker.signals = (struct loop_watch){signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC), on_signal};
    broker.sentry_channel.ready = on_sentry_message;
    int err =
        broker.signals.fd < 0 || fcntl(broker.sentry_channel.fd, F_SETFL, O_NONBLOCK) ? -errno : loop_init();
    struct loop_watch *const watches[] = {&broker.control, &broker.signals, &broker.sentry_channel};
    for (size_t i = 0; !err && i < ARRAY_SIZE(watches); i++)
        err = loop_add(watches[i], EPOLLIN);
    if (err)
        return error_system(error, -err, "cannot start the broker");
    return broker_network_start(broker.network_channel, &setup->network, error);
}

static int exit_status(void)
{
    if (!broker.finished)
        on_sentry_message(&broker.sentry_channel, EPOLLIN);
    if (WIFSIGNALED(broker.sentry_status))
        log_error("the sentry was killed by signal %d, and the container with it",
                  WTERMSIG(broker.sentry_status));
    else if (!broker.finished)
        log_error("the sentry failed, and the container with it");
    else if (WIFEXITED(broker.guest_status))
        return WEXITSTATUS(broker.guest_status);
    else
        return SIGNAL_EXIT_BASE + (broker.fatal_signal ? broker.fatal_signal : WTERMSIG(broker.guest_status));
    return EXIT_SANDBOX_FAILED;
}

int broker_run(struct broker_setup *setup)
{
    struct error error = {0};
    log_redirect(setup->log);
    int err = create(setup, &error) ?: start_serving(setup, &error);
    if (fd_send(setup->control, err ? &error : &(struct error){0}, sizeof(error), -1) || err)
        return EXIT_SANDBOX_FAILED;
    while (!err && !broker.abandoned && (broker.sentry || broker.guest))
        err = loop_turn();
    return err || broker.abandoned ? EXIT_SANDBOX_FAILED : exit_status();
}
