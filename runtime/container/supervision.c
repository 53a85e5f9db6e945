#include "runtime/container/supervision.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"

/* The user gets the shell back even if the sentry does not answer. */
#define HOLD_TIMEOUT (2 * SECOND)

struct supervision {
    struct loop_watch signals, drain;
    struct container *container;
    bool is_job;
    bool terminated; /* SIGTERM has been passed on */
    int wait_status;
    struct drain_result late_result; /* a result that came after the broker's timeout */
};

/*
 * The guests are held rather than signalled, so that none can go on while the shell shows the job as stopped.
 */
static void suspend(const struct container *container)
{
    struct error ignored;
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    control_ask(container->control, (struct control_request){.type = CONTROL_HOLD}, HOLD_TIMEOUT, &ignored);
    raise(SIGTSTP);
    /* This returns after SIGCONT, or at once if no shell is there to send that. */
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    control_ask(container->control, (struct control_request){.type = CONTROL_RELEASE}, HOLD_TIMEOUT,
                &ignored);
}

static void on_signal(struct loop_watch *watch, uint32_t events)
{
    struct supervision *supervision = container_of(watch, struct supervision, signals);
    struct container *container = supervision->container;
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
        return;
    bool has_terminal = container->config->process.terminal;
    if (info.ssi_signo == SIGCHLD) {
        if (waitpid(container->child, &supervision->wait_status, WNOHANG) > 0)
            container->child = 0;
    } else if (info.ssi_signo == SIGWINCH && has_terminal) {
        console_resize(&container->io.console);
    } else if (info.ssi_signo == SIGTSTP && supervision->is_job && !has_terminal) {
        suspend(container);
    } else if (info.ssi_pid != (uint32_t)getpid()) {
        supervision->terminated |= info.ssi_signo == SIGTERM;
        kill(container->child, (int)info.ssi_signo);
    }
}

static void on_drain_request(struct loop_watch *watch, uint32_t events)
{
    struct supervision *supervision = container_of(watch, struct supervision, drain);
    struct guest_io *io = &supervision->container->io;
    loop_remove(watch);
    if (!drain_await_request(watch->fd, &io->deadline))
        return;
    if (supervision->terminated)
        io->deadline = MIN(io->deadline, clock_now() + DRAIN_GRACE);
    struct drain_result result = guest_io_drain(io);
    if (!drain_answer(watch->fd, &result))
        supervision->late_result = result;
    /* The broker asks once the sentry has ended, so a job's files can go while the broker exits. */
    if (supervision->is_job)
        scratch_remove(&supervision->container->scratch);
}

static int wait_for_broker(struct supervision *supervision)
{
    sigset_t all;
    sigfillset(&all);
    AUTO_CLOSE int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    supervision->signals = (struct loop_watch){signals, on_signal};
    supervision->drain = (struct loop_watch){supervision->container->io.drain, on_drain_request};
    int err = signals < 0 ? -errno : loop_add(&supervision->signals, EPOLLIN);
    if (!err)
        err = loop_add(&supervision->drain, EPOLLIN);
    while (!err && supervision->container->child > 0)
        err = loop_turn();
    /* While this process was suspended, the broker may have asked and then exited. */
    if (!err)
        on_drain_request(&supervision->drain, 0);
    loop_remove(&supervision->signals);
    loop_remove(&supervision->drain);
    return err;
}

int supervision_run(struct container *container, bool is_job, struct error *error)
{
    struct supervision supervision = {.container = container, .is_job = is_job};
    int err = wait_for_broker(&supervision);
    if (!err && WIFEXITED(supervision.wait_status)) {
        if (supervision.late_result.error.code) {
            log_set_timeout(DRAIN_MESSAGE_GRACE);
            log_error("%s", supervision.late_result.error.text);
        }
        return drain_exit_status(&supervision.late_result, WEXITSTATUS(supervision.wait_status));
    }
    if (err)
        error_system(error, -err, "cannot wait for the container");
    else
        error_set(error, ECHILD, "the broker was killed by signal %d, and the container with it",
                  WTERMSIG(supervision.wait_status));
    error->status = EXIT_SANDBOX_FAILED;
    return -error->code;
}
