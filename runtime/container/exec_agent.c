#include "runtime/container/exec_agent.h"

#include <errno.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"
#include "broker/control/server.h"
#include "protocol/control.h"
#include "protocol/exit_status.h"
#include "runtime/container/host_process.h"

struct agent {
    struct loop_watch signals, broker;
    struct guest_io *io;
    bool terminal;
    int status; /* -1 while the guest runs */
};

static void send_request(const struct agent *agent, enum control_type type, int number)
{
    control_send(agent->broker.fd, (struct control_request){.type = type, .number = number}, -1,
                 &(struct error){0});
}

static void on_signal(struct loop_watch *watch, uint32_t events)
{
    struct agent *agent = container_of(watch, struct agent, signals);
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
        return;
    /* The sentry sees for itself that the pty has hung up, and tells the guest. */
    bool from_pty = agent->io->console.slave >= 0 && info.ssi_code == SI_KERNEL;
    if (info.ssi_signo == SIGWINCH && agent->terminal) {
        console_resize(&agent->io->console);
        send_request(agent, CONTROL_EXEC_RESIZED, 0);
    } else if (info.ssi_signo != SIGCHLD && info.ssi_pid != (uint32_t)getpid() && !from_pty) {
        send_request(agent, CONTROL_EXEC_SIGNAL, (int)info.ssi_signo);
    }
}

static void on_reply(struct loop_watch *watch, uint32_t events)
{
    struct agent *agent = container_of(watch, struct agent, broker);
    /* A broker that has gone has taken its guests along. */
    if (control_await(watch->fd, 0, &agent->status, &(struct error){0}))
        agent->status = EXIT_SIGNAL_BASE + SIGKILL;
}

/* Returns the exit status, or -errno. */
static int stand_in(int connection, struct guest_io *io, bool terminal, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    AUTO_CLOSE int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    struct agent agent = {{signals, on_signal}, {connection, on_reply}, io, terminal, -1};
    int err = signals < 0 ? -errno : loop_add(&agent.signals, EPOLLIN);
    if (!err)
        err = loop_add(&agent.broker, EPOLLIN);
    /* An engine may have resized the pty before anybody was listening. */
    if (terminal)
        send_request(&agent, CONTROL_EXEC_RESIZED, 0);
    while (!err && agent.status < 0)
        err = loop_turn();
    return err ? error_system(error, -err, "cannot wait for the process") : agent.status;
}

/*
 * Leaves the agent nothing that an engine might wait for. As its controlling terminal the pty sends SIGWINCH.
 */
static int detach(int connection, int parent, struct guest_io *io, struct error *error)
{
    int slave = io->console.slave;
    if (setsid() < 0 || chdir("/") || (slave >= 0 && ioctl(slave, TIOCSCTTY, 0)))
        return error_system(error, errno, "cannot detach");
    prctl(PR_SET_NAME, "csbx-exec");
    if (streams_fork_relay(&io->streams, error))
        return -error->code;
    streams_close(&io->streams);
    log_redirect(-1);
    int kept[] = {connection, parent, slave, io->streams.relay ? io->streams.lifeline : -1};
    int err = fd_close_others(kept, ARRAY_SIZE(kept)) ?: loop_init();
    return err ? error_system(error, -err, "cannot detach") : 0;
}

static int run_detached(int connection, int parent, struct guest_io *io)
{
    struct error error;
    int err = detach(connection, parent, io, &error);
    if (control_reply(parent, err ? &error : NULL, 0) || err)
        return EXIT_SANDBOX_FAILED;
    fd_close(&parent);
    int status = stand_in(connection, io, io->console.slave >= 0, &error);
    struct drain_result output = {0};
    if (io->streams.relay)
        output = drain_ask(&io->streams.lifeline, TIME_NEVER, STREAMS_GRACE);
    streams_finish_relay(&io->streams, STREAMS_GRACE);
    return status < 0 ? EXIT_SANDBOX_FAILED : drain_exit_status(&output, status);
}

int exec_agent_fork(int connection, struct guest_io *io, const char *pid_file, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    AUTO_CLOSE int ours = ends[0], theirs = ends[1];
    pid_t agent = fork();
    if (agent < 0)
        return error_system(error, errno, "fork");
    if (!agent)
        _exit(run_detached(connection, theirs, io));
    fd_close(&theirs);
    int err =
        control_await(ours, TIME_NEVER, NULL, error) ?: host_process_write_pid_file(pid_file, agent, error);
    if (err) {
        kill(agent, SIGKILL);
        waitpid(agent, NULL, 0);
    }
    return err;
}

int exec_agent_run(int connection, const struct oci_process *process, const struct guest_io_request *request,
                   const char *pid_file, struct error *error)
{
    CLEANUP(guest_io_close) struct guest_io io = GUEST_IO_INIT;
    /* Until the guest runs, which in a paused container can take long, a signal ends this process. */
    int err =
        guest_io_open(&io, process, request, error) ?: control_exec(connection, process, &io.given, error);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (err || request->detached) {
        if (!err)
            err = exec_agent_fork(connection, &io, pid_file, error);
        streams_close(&io.streams);
        return err;
    }
    err = host_process_write_pid_file(pid_file, getpid(), error) ?: guest_io_attach(&io, error);
    int status = err ? err : stand_in(connection, &io, process->terminal, error);
    /* After a failure the guest must end, or its output never would. */
    shutdown(connection, SHUT_RDWR);
    struct drain_result output = guest_io_drain(&io);
    if (output.error.code)
        log_error("%s", output.error.text);
    return drain_exit_status(&output, status);
}
