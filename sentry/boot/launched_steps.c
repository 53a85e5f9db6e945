#include "sentry/boot/launched_steps.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "protocol/flat_process.h"
#include "protocol/output_drain.h"
#include "sentry/boot/accounts.h"
#include "sentry/boot/execs.h"
#include "sentry/boot/launch.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/kernel/limits/resource_limits.h"
#include "sentry/kernel/memory/greedy_step.h"
#include "sentry/kernel/signals.h"
#include "sentry/kernel/step.h"
#include "sentry/vfs/walk.h"

/* How far steps may pass the limit on tasks, so that one can look at a sandbox that is full, and mend it. */
#define SPARE_TASKS 8
/* The home of a user that /etc/passwd does not list, as under `csbx do`. */
#define DEFAULT_HOME "/tmp"

struct launched_step {
    struct list link;
    struct step *step;
    struct launch command; /* its console is NULL once that is closed */
    bool counts_usage, reported;
    unsigned verdicts_due;
    struct waiter changes;
    struct loop_job review, console_closed;
    struct timer console_timeout;
};

static int broker;
static struct list steps = LIST_INIT(steps);
static size_t counting; /* how many steps count their usage */

void launched_steps_init(int broker_channel)
{
    broker = broker_channel;
}

static void count_exit(struct thread *leader, uint64_t cpu_time, uint64_t peak_memory)
{
    struct step *step = container_of(leader, struct task, thread)->process->step;
    if (!step)
        return;
    step->usage.cpu_time += cpu_time;
    step->usage.peak_memory = MAX(step->usage.peak_memory, peak_memory);
}

static struct step_usage finish_counting(const struct launched_step *launched)
{
    struct step_usage usage = launched->step->usage;
    if (!launched->counts_usage) {
        usage.cpu_time = usage.peak_memory = 0;
        return usage;
    }
    if (!--counting)
        platform_observe_exits(NULL);
    list_for_each (process, &kernel.processes, struct process, link)
        if (process->step == launched->step)
            usage.cpu_time += (uint64_t)clock_read(clock_of_process(process->host_pid));
    return usage;
}

static void destroy(struct launched_step *launched)
{
    list_remove(&launched->link);
    waiter_remove(&launched->changes);
    loop_cancel(&launched->review);
    process_put(launched->command.process);
    step_put(launched->step);
    memory_free(launched);
}

static void tell_broker(const struct launched_step *launched, struct sentry_message message)
{
    message.id = launched->step->id;
    fd_send(broker, &message, sizeof(message), -1);
}

static void close_streams(struct launched_step *launched)
{
    step_close_streams(launched->step);
    if (launched->command.console)
        tty_console_close(launched->command.console, &launched->console_closed);
}

static void review(struct loop_job *job)
{
    struct launched_step *launched = container_of(job, struct launched_step, review);
    struct step *step = launched->step;
    /* Only the broker can tell whether memory has run out, and the step's end has to wait for its answer. */
    if (step->lost_process) {
        step->lost_process = false;
        launched->verdicts_due++;
        tell_broker(launched, (struct sentry_message){.type = MESSAGE_STEP_LOST_PROCESS});
    }
    if (launched->command.process->zombie && !step->closed)
        close_streams(launched);
    if (launched->command.console && step->closed && step->killed && !launched->console_timeout.armed)
        loop_arm(&launched->console_timeout, clock_now() + DRAIN_GRACE);
    if (!step->closed || launched->command.console || launched->verdicts_due ||
        (step->killed && step->process_count))
        return;

    if (!launched->reported)
        tell_broker(launched,
                    (struct sentry_message){MESSAGE_STEP_ENDED, launched->command.process->wait_status,
                                            .usage = finish_counting(launched)});
    launched->reported = true;
    if (step->killed)
        tell_broker(launched, (struct sentry_message){.type = MESSAGE_STEP_GONE});
    if (!step->process_count)
        destroy(launched);
}

static void on_change(struct waiter *waiter, uint32_t events)
{
    loop_defer(&container_of(waiter, struct launched_step, changes)->review);
}

static void on_console_closed(struct loop_job *job)
{
    struct launched_step *launched = container_of(job, struct launched_step, console_closed);
    launched->command.console = NULL;
    loop_disarm(&launched->console_timeout);
    loop_defer(&launched->review);
}

/* A reader that has stalled must not keep a killed step from ending. */
static void on_console_timeout(struct timer *timer)
{
    struct launched_step *launched = container_of(timer, struct launched_step, console_timeout);
    if (!launched->console_closed.queued)
        tty_console_abandon(launched->command.console);
}

/* The variables and the working directory that follow from the user. */
struct login {
    char variables[3][sizeof("LOGNAME=") + PATH_MAX];
    char cwd[2 * PATH_MAX];
    char **environment;
};

static void free_login(struct login *login)
{
    memory_free(login->environment);
}

static int add_variables(const struct account *account, struct login *login, struct oci_strings *environment)
{
    const char *const pairs[][2] = {
        {"HOME=", account->home}, {"USER=", account->name}, {"LOGNAME=", account->name}};
    login->environment = memory_array(environment->count + ARRAY_SIZE(pairs) + 1, sizeof(char *));
    if (!login->environment)
        return -ENOMEM;
    environment->items = memcpy(login->environment, environment->items, environment->count * sizeof(char *));
    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        if (!*pairs[i][1] || launch_variable(environment, pairs[i][0]))
            continue;
        snprintf(login->variables[i], sizeof(login->variables[i]), "%s%s", pairs[i][0], pairs[i][1]);
        environment->items[environment->count++] = login->variables[i];
    }
    return 0;
}

static bool is_directory(struct task *task, const char *text)
{
    AUTO_PATH struct path path = {0};
    return !walk(&task->caller, &(struct location){NULL, text, WALK_FOLLOW | WALK_DIRECTORY}, &path);
}

static int log_in(struct task *task, const struct step_options *options, struct login *login,
                  struct oci_process *process, struct error *error)
{
    struct account account;
    if (!*options->user)
        account_of_task(task, &account);
    else if (account_log_in(task, options->user, &account, error))
        return -error->code;
    if (!*account.home)
        strcpy(account.home, DEFAULT_HOME);
    /* As at a login, the root stands in for a home that does not exist. */
    if (process->cwd[0] != '/') {
        snprintf(login->cwd, sizeof(login->cwd), "%s/%s",
                 is_directory(task, account.home) ? account.home : "", process->cwd);
        process->cwd = login->cwd;
    }
    return add_variables(&account, login, &process->env)
               ? error_system(error, ENOMEM, "cannot start a process")
               : 0;
}

static int prepare(struct launched_step *launched, const struct step_options *options,
                   struct oci_process *process, struct error *error)
{
    struct guest_streams streams;
    struct newborn newborn;
    int err = execs_sort_streams(process->terminal, &streams);
    if (err)
        return error_system(error, -err, "cannot pass the step to the sentry");
    if (kernel.task_count >= MIN(resource_limits_current()->tasks, KERNEL_MAX_TASKS) + SPARE_TASKS)
        return error_set(error, EAGAIN,
                         "the sandbox is full of processes; end some, or give it a larger --pids");
    if (platform_spawn(&newborn, error) || launch_adopt(&newborn, process, &launched->command, error))
        return -error->code;

    struct task *task = process_leader(launched->command.process);
    step_add_process(launched->step, task->process);
    task->caller.step = launched->step->id;
    CLEANUP(free_login) struct login login;
    login.environment = NULL;
    if (*options->user || options->in_home)
        err = log_in(task, options, &login, process, error);
    if (!err)
        err = launch_complete(process, &streams, &launched->command, error);
    if (err)
        step_signal_all(launched->step, SIGKILL);
    return err;
}

/* Returns the command's pid, or -errno. */
static int start(uint32_t id, int fd, struct error *error)
{
    struct step_options options;
    AUTO_FREE struct oci_process *process = NULL;
    int err = fd < 0 ? -EMFILE : flat_step_read(fd, &options, &process);
    if (err)
        return error_system(error, -err, "cannot pass the step to the sentry");
    struct launched_step *launched = memory_alloc(sizeof(*launched));
    if (!launched || !(launched->step = step_create(id, &options))) {
        memory_free(launched);
        return error_system(error, ENOMEM, "cannot start a process");
    }
    launched->changes = (struct waiter){.events = EVENTS_ALL, .wake = on_change};
    launched->review.run = review;
    launched->console_closed.run = on_console_closed;
    launched->console_timeout.expire = on_console_timeout;
    wait_queue_add(&launched->step->changes, &launched->changes);
    list_append(&steps, &launched->link);
    if (prepare(launched, &options, process, error)) {
        if (launched->command.console)
            tty_console_close(launched->command.console, NULL);
        destroy(launched);
        return -error->code;
    }
    launched->counts_usage = options.wants_report;
    if (launched->counts_usage && !counting++)
        platform_observe_exits(count_exit);
    greedy_step_watch();
    launch_start(&launched->command);
    return launched->command.process->pid;
}

void launched_steps_start(uint32_t id, int fd)
{
    struct sentry_message answer = {.id = id};
    answer.number = start(id, fd, &answer.error);
    answer.type = answer.number < 0 ? MESSAGE_STEP_FAILED : MESSAGE_STEP_STARTED;
    execs_drop_streams();
    fd_send(broker, &answer, sizeof(answer), -1);
}

void launched_steps_signal(const struct sentry_message *message)
{
    list_for_each (launched, &steps, struct launched_step, link) {
        if (launched->step->id != message->id)
            continue;
        if (message->type == MESSAGE_SIGNAL_STEP_COMMAND)
            signal_send_from_outside(launched->command.process, message->number);
        else if (message->number)
            step_signal_all(launched->step, message->number);
        if (message->type == MESSAGE_STEP_VERDICT) {
            launched->verdicts_due--;
            loop_defer(&launched->review);
        }
    }
}
