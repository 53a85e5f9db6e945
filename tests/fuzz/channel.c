/*
 * A broken sentry's messages to the broker, from the sandbox's creation to its end. An input is a series of
 * steps by either side. Nothing is forked, signalled or waited for: those calls are replaced here.
 */
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "broker/control/steps.h"
#include "broker/control/workload.h"
#include "broker/spawn/spawn.h"
#include "tests/fuzz/support/target.h"

/* Linux has no pid this high. */
#define SENTRY_PID 0x7000000
#define CREATION_MESSAGES 4

static struct reader input;
static int sentry_end, label;
static pid_t unreaped[2];
static struct job {
    struct workload_exec exec;
    bool in_use, started;
} jobs[4];
static struct step_record *step_record;
static uint32_t step_id;
static int flat_step, client[2];

static void send_message(void)
{
    uint8_t how = reader_u8(&input);
    struct {
        struct sentry_message message;
        char excess;
    } bytes;
    struct sentry_message *message = memset(&bytes, 0, sizeof(bytes));
    /* Counted from the sentry's first type, so that a new one of the broker's does not spoil the seeds. */
    uint8_t type = reader_u8(&input) + MESSAGE_TRACING;
    memcpy(&message->type, &(uint32_t){type}, sizeof(message->type));
    message->id = how & 4 ? reader_u8(&input) : jobs[how % ARRAY_SIZE(jobs)].exec.id;
    message->id = how & 32 ? step_id : message->id;
    if (how & 8) {
        message->usage.output = reader_u8(&input);
        message->number = (int)reader_be32(&input);
        message->error.code = (int)reader_be32(&input);
        message->error.status = reader_u8(&input);
        memset(message->error.text, reader_u8(&input), sizeof(message->error.text));
    }
    size_t size = how >= 240 ? reader_be16(&input) % (sizeof(*message) + 2) : sizeof(*message);
    fd_send(sentry_end, message, size, how & 16 ? label : -1);
}

/* The broker waits for these, so they are sent beforehand. */
int spawn_sentry(struct sandbox_setup *setup, pid_t *pid, struct error *error)
{
    sentry_end = setup->broker;
    REQUIRE(!fcntl(sentry_end, F_SETFL, O_NONBLOCK));
    for (int i = 0; i < CREATION_MESSAGES; i++)
        send_message();
    *pid = SENTRY_PID;
    return 0;
}

int spawn_guest_procfs(pid_t init)
{
    REQUIRE(init == getpid());
    return label;
}

/* clang-format off */
int spawner_fork(const struct sandbox_setup *setup, struct spawner *spawner, struct error *error) { return 0; }
void spawner_release(const struct spawner *spawner) {}
void spawner_explain_failure(const struct spawner *spawner, struct error *error) {}
/* clang-format on */

/* This process stands for the first guest. */
int kill(pid_t pid, int signal)
{
    REQUIRE(pid == getpid() || pid == SENTRY_PID);
    return 0;
}

pid_t waitpid(pid_t pid, int *status, int options)
{
    pid_t *next = &unreaped[!unreaped[0]];
    pid_t found = *next;
    *next = 0;
    *status = reader_be16(&input) & 0xff3f;
    return found;
}

static void check_error(const struct error *error)
{
    REQUIRE(error->code > 0 && (!error->status || error->status == 126 || error->status == 127));
    for (const char *at = error->text; *at; at++)
        REQUIRE((uint8_t)*at >= ' ' && *at != '\177');
}

static void on_started(struct workload_exec *exec, const struct error *failure)
{
    struct job *job = container_of(exec, struct job, exec);
    REQUIRE(job->in_use && !job->started);
    job->in_use = job->started = !failure;
    if (failure)
        check_error(failure);
}

static void on_exited(struct workload_exec *exec, int status)
{
    struct job *job = container_of(exec, struct job, exec);
    REQUIRE(job->in_use && job->started && status >= 0 && status <= UINT8_MAX);
    job->in_use = job->started = false;
}

static void start_or_forget(struct job *job)
{
    const struct oci_process process = {.args = {(char *[]){"a", NULL}, 1}, .cwd = "/"};
    bool was_in_use = job->in_use;
    if (was_in_use)
        workload_exec_forget(&job->exec);
    *job = (struct job){.exec = {on_started, on_exited}};
    if (!was_in_use)
        job->in_use = !workload_exec(&job->exec, &process, &(struct guest_streams){.terminal = label},
                                     &(struct error){0});
}

static void release_step(void)
{
    if (step_record)
        steps_release(step_record);
    step_record = NULL;
    while (recv(client[1], NULL, 0, MSG_DONTWAIT | MSG_TRUNC) > 0)
        continue;
}

static void replace_step(void)
{
    const struct step_options options = {.max_output = reader_u8(&input),
                                         .wants_report = reader_u8(&input) % 2};
    release_step();
    REQUIRE(pwrite(flat_step, &options, sizeof(options), 0) == sizeof(options));
    step_id += !steps_start(client[0], flat_step, &(struct guest_streams){.terminal = label}, &step_record,
                            &(struct error){0});
}

static void take_note(void)
{
}

static void take_step(void)
{
    uint8_t step = reader_u8(&input);
    struct sentry_message message;
    switch (step % 8) {
    case 0:
        return start_or_forget(&jobs[step / 8 % ARRAY_SIZE(jobs)]);
    case 1:
        return step & 8 ? workload_release() : workload_hold(take_note);
    case 2:
        return step & 8 ? workload_signal(SIGTERM) : workload_await_loading(take_note);
    case 3:
        fd_receive(sentry_end, &message, sizeof(message), NULL);
        break;
    case 7:
        return replace_step();
    default:
        send_message();
    }
    if (step < 128)
        loop_turn();
}

static void run(struct reader given)
{
    struct error error;
    input = given;
    struct sandbox_setup setup = {.options.init = reader_u8(&input) % 2};
    int err = workload_create(&setup, &error) ?: workload_await_creation(&error);
    if (err)
        check_error(&error);
    /* Also after a failure, since that is what empties the broker's queue for the next input. */
    REQUIRE(!workload_serve(&error));
    for (int left = TARGET_MAX_STEPS; !err && left && input.size > 2 * sizeof(uint16_t); left--)
        take_step();

    fd_close(&sentry_end);
    unreaped[0] = getpid();
    unreaped[1] = SENTRY_PID;
    workload_reap();
    REQUIRE(workload_has_ended() && workload_exit_status() >= 0 && workload_exit_status() <= UINT8_MAX);
    REQUIRE(!workload_failure() || workload_exit_status() == 125);
    for (size_t i = 0; i < ARRAY_SIZE(jobs); i++)
        REQUIRE(!jobs[i].in_use);
    release_step();
    close(workload_descriptor());
}

static bool is_busy(void)
{
    return true;
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    label = eventfd(0, 0);
    REQUIRE(!loop_init() && !fcntl(label, F_SETOWN, getpid()));
    flat_step = memfd_create("step", 0);
    REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, client));
    /* With no cgroup set up, its meters are descriptor 0. */
    REQUIRE(dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) == STDIN_FILENO);
    loop_set_idler(is_busy);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target_run_level(run, READER_INIT(data, size));
    return 0;
}
