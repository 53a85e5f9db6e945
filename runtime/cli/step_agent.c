#include "runtime/cli/step_agent.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"
#include "broker/audit/format.h"
#include "broker/results/report.h"
#include "broker/results/result_file.h"
#include "policy/quantity.h"
#include "runtime/container/exec_agent.h"
#include "runtime/container/host_process.h"

struct agent {
    const struct step_agent_request *request;
    struct loop_watch signals, broker;
    struct guest_io io;
    struct step step;
    struct result_file report;
    struct step_result result;
    bool ended;
    bool interrupted; /* a signal that asks the step to end has been passed on */
};

static void close_agent(struct agent *agent)
{
    /* The step must end first, or its output never would. */
    step_close(&agent->step);
    guest_io_close(&agent->io);
    fd_close(&agent->report.directory);
}

static void send_signal(const struct agent *agent, int signal, enum step_target target)
{
    step_signal(&agent->step, signal, target, &(struct error){0});
}

/* Stops the step and this process, as a shell's job, until the shell lets them go on. */
static void suspend(const struct agent *agent)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    send_signal(agent, SIGSTOP, STEP_ALL);
    raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    send_signal(agent, SIGCONT, STEP_ALL);
}

static void on_signal(struct loop_watch *watch, uint32_t events)
{
    struct agent *agent = container_of(watch, struct agent, signals);
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) != sizeof(info))
        return;
    int number = (int)info.ssi_signo;
    bool of_terminal = number == SIGINT || number == SIGQUIT || number == SIGHUP;
    if (number == SIGWINCH && agent->request->step.terminal) {
        console_resize(&agent->io.console);
        control_send(agent->step.control, (struct control_request){.type = CONTROL_EXEC_RESIZED}, -1,
                     &(struct error){0});
    } else if (number == SIGTSTP && !agent->request->step.terminal) {
        suspend(agent);
    } else if (number != SIGCHLD && info.ssi_pid != (uint32_t)getpid()) {
        agent->interrupted |= of_terminal || number == SIGTERM;
        send_signal(agent, number, of_terminal ? STEP_ALL : STEP_COMMAND);
    }
}

static void on_end(struct loop_watch *watch, uint32_t events)
{
    struct agent *agent = container_of(watch, struct agent, broker);
    agent->ended = !step_wait(&agent->step, 0, &agent->result, &(struct error){0});
}

static int await_end(struct agent *agent, struct error *error)
{
    sigset_t all;
    sigfillset(&all);
    AUTO_CLOSE int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    agent->signals = (struct loop_watch){signals, on_signal};
    agent->broker = (struct loop_watch){agent->step.control, on_end};
    int err = signals < 0 ? -errno : loop_add(&agent->signals, EPOLLIN) ?: loop_add(&agent->broker, EPOLLIN);
    while (!err && !agent->ended)
        err = loop_turn();
    /* Whoever interrupts a shell script does not mean its children to go on. */
    if (agent->interrupted && agent->result.status)
        send_signal(agent, SIGKILL, STEP_ALL);
    return err ? error_system(error, -err, "cannot wait for the step") : 0;
}

static bool was_stopped(const struct step_result *result)
{
    return result->reason != STEP_EXITED && result->reason != STEP_SIGNALLED;
}

/* A reader of the output has until the timeout, and after a stop only a moment. */
static struct drain_result drain(struct agent *agent)
{
    struct step_result *result = &agent->result;
    uint64_t timeout = agent->request->step.timeout;
    bool is_late = was_stopped(result) || agent->interrupted;
    int64_t left = is_late ? 0 : timeout ? (int64_t)(timeout - MIN(timeout, result->wall_time)) : TIME_NEVER;
    int64_t expiry = time_add(clock_now(), left);
    agent->io.deadline = MAX(expiry, clock_now() + DRAIN_GRACE);
    struct drain_result output = guest_io_drain(&agent->io);
    if (output.error.code == ETIMEDOUT && !is_late && clock_now() >= expiry) {
        result->reason = STEP_TIMED_OUT;
        result->status = EXIT_TIMEOUT;
        snprintf(result->message, sizeof(result->message),
                 "the step was stopped: it still had output after %s; a larger --timeout allows more",
                 quantity_format(QUANTITY_DURATION, timeout).text);
    }
    return output;
}

static void format_report(const struct agent *agent, const struct report *report, struct buffer *text)
{
    static const struct audit_counters nothing;
    int counts = agent->step.report;
    report_format_head(text, report, agent->result.usage.output);
    audit_format_number(text, "step", agent->step.id);
    if (counts < 0)
        report_format_counts(text, &nothing, 0);
    else if (lseek(counts, 0, SEEK_SET) || buffer_read_fd(text, counts))
        text->failed = true;
}

/* Returns 0 or -errno. results_finish() takes an empty copy for a failure, and says so. */
static int write_report(struct agent *agent, const struct report *report)
{
    const struct results *results = agent->request->results;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(REPORT_MAX_BYTES);
    format_report(agent, report, &text);
    int err = *results->report ? result_file_write(&agent->report, &text) : 0;
    if (err)
        log_error("--report: %s: %s", results->report, strerror(-err));
    if (!text.failed && fd_write_all(results->copy, text.data, text.size))
        return (int)errno_result(ftruncate(results->copy, 0)) ?: err;
    return err;
}

static int conclude(struct agent *agent)
{
    static const char *const reasons[STEP_REASONS] = {
        [STEP_EXITED] = "exit",
        [STEP_SIGNALLED] = "signal",
        [STEP_TIMED_OUT] = "timeout",
        [STEP_OUT_OF_MEMORY] = "memory",
        [STEP_TOO_MUCH_OUTPUT] = "max-output",
        [STEP_SANDBOX_ENDED] = "error",
    };
    struct drain_result output = drain(agent);
    const struct step_result *result = &agent->result;
    bool failed_by_loss = output.error.code && !was_stopped(result);
    AUTO_BUFFER struct buffer line = BUFFER_INIT(2 * sizeof(result->message));
    buffer_printf(&line, "%s", failed_by_loss || !result->status ? "" : result->message);
    if (output.error.code)
        buffer_printf(&line, "%s%s", line.size ? "; " : "", output.error.text);
    const struct report report = {
        .reason = failed_by_loss || result->reason >= STEP_REASONS ? "error" : reasons[result->reason],
        .message = buffer_text(&line),
        .exit_code = drain_exit_status(&output, result->status),
        .signal = result->signal,
        .wall_time = result->wall_time,
        .cpu_time = result->usage.cpu_time,
        .peak_memory = result->usage.peak_memory,
        .omitted_output = output.omitted,
    };
    agent->request->results->deadline = agent->io.deadline;
    if (agent->io.deadline != TIME_NEVER)
        log_set_timeout(DRAIN_MESSAGE_GRACE);
    if (result->reason == STEP_TOO_MUCH_OUTPUT && result->usage.line_is_open)
        log_end_foreign_line();
    int err = agent->request->step.wants_report ? write_report(agent, &report) : 0;
    if (line.size)
        log_error("%s", line.data);
    return results_finish(agent->request->results,
                          err && !report.exit_code ? EXIT_SANDBOX_FAILED : report.exit_code, NULL);
}

static int prepare_report(struct agent *agent, const struct container *container, struct error *error)
{
    struct results *results = agent->request->results;
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", results->report);
    bool overlay = *container->record.durable;
    if (results_begin(results, container->config, overlay, error))
        return -error->code;
    return *path ? result_file_prepare(&agent->report, "--report", path, container->config, overlay, error)
                 : 0;
}

static int start(struct agent *agent, struct container *container, struct error *error)
{
    const struct step_agent_request *request = agent->request;
    if (prepare_report(agent, container, error) || container_connect(container, error) ||
        guest_io_open(&agent->io, request->process, &request->io, error))
        return -error->code;
    return step_start_with_streams(fd_take(&container->control), request->process, &request->step,
                                   &agent->io.given, &agent->step, error);
}

int step_agent_run(struct container *container, const struct step_agent_request *request, struct error *error)
{
    CLEANUP(close_agent)
    struct agent agent = {request, .io = GUEST_IO_INIT, .step = STEP_INIT, .report = RESULT_FILE_INIT};
    /* Until the step runs, a signal ends this process. */
    int err = start(&agent, container, error);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (err || request->io.detached) {
        if (!err)
            err = exec_agent_fork(agent.step.control, &agent.io, request->pid_file, error);
        streams_close(&agent.io.streams);
        return err;
    }
    if (host_process_write_pid_file(request->pid_file, getpid(), error) ||
        guest_io_attach(&agent.io, error) || await_end(&agent, error))
        return -error->code;
    return conclude(&agent);
}
