#include "runtime/container/container.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/path.h"
#include "base/unix_socket.h"
#include "protocol/flat_process.h"
#include "runtime/container/broker_process.h"
#include "runtime/container/durable.h"
#include "runtime/container/host_support.h"
#include "runtime/container/namespaces/namespaces.h"
#include "runtime/container/ports.h"
#include "runtime/container/proxy_setup.h"
#include "runtime/container/seccomp_profile.h"
#include "runtime/container/supervision.h"
#include "runtime/container/upstream_proxy.h"
#include "runtime/mounts/own_directories.h"
#include "runtime/mounts/sources.h"

static int already_exists(const char *id, struct error *error)
{
    return error_set(error, EEXIST, "container with given ID already exists: %s", id);
}

/*
 * With the directory locked: 0 if it holds no container, or -EAGAIN once it has deleted what a killed run
 * left.
 */
static int check_vacant(const struct state *state, struct error *error)
{
    if (faccessat(state->directory, STATE_RECORD, F_OK, AT_SYMLINK_NOFOLLOW))
        return state_clear(state, error);
    AUTO_CONTAINER struct container old = CONTAINER_INIT;
    if (container_load(&old, state->root, state->id, CONTAINER_UNLOCKED, error) || !old.record.transient ||
        host_process_is_alive(old.record.creator))
        return already_exists(state->id, error);
    return container_delete(&old, error) ?: -EAGAIN;
}

static int take_id(struct state *state, const char *root, const char *id, struct error *error)
{
    int err = -EAGAIN;
    while (err == -EAGAIN) {
        state_close(state);
        if (state_open(state, root, id, true, error))
            return -error->code;
        err = state_lock(state, 0);
        if (err == -EWOULDBLOCK)
            return already_exists(id, error);
        if (err && err != -ENOENT)
            return error_system(error, -err, "cannot lock %s/%s", root, id);
        err = err ? -EAGAIN : check_vacant(state, error);
    }
    return err;
}

/* The verbs use this copy, since the bundle's owner may change or remove the original. */
static int save_config(const struct container *container, struct error *error)
{
    char path[PATH_MAX + sizeof("/config.json")];
    snprintf(path, sizeof(path), "%s/config.json", container->config->bundle);
    AUTO_BUFFER struct buffer text = BUFFER_INIT(JSON_MAX_BYTES);
    return oci_read_file(path, &text, error) ?: state_write(&container->state, STATE_CONFIG, &text, error);
}

/* A lasting sandbox has no bundle. It is listed with the directory in which it was made. */
static int save_lasting(struct container *container, const char *store, struct error *error)
{
    struct state_record *record = &container->record;
    char all[PATH_MAX];
    durable_find_all(store, container->state.root, all);
    if (!*all || !*path_join(all, container->state.id, record->durable))
        return error_system(error, ENAMETOOLONG, "the store %s", store);
    if (!getcwd(record->bundle, sizeof(record->bundle)))
        snprintf(record->bundle, sizeof(record->bundle), "/");
    record->transient = true;
    AUTO_BUFFER struct buffer flat = BUFFER_INIT(FLAT_PROCESS_MAX_BYTES);
    AUTO_CLOSE int fd = flat_process_write(&container->config->process);
    int err = fd < 0 ? fd : lseek(fd, 0, SEEK_SET) ? -errno : buffer_read_fd(&flat, fd);
    return err ? error_system(error, -err, "cannot save the environment")
               : state_write(&container->state, STATE_PROCESS, &flat, error);
}

/* Writes down all that `delete` will have to remove, before any of it is made. */
static int claim(struct container *container, const struct runtime_options *options,
                 const struct container_request *request, struct error *error)
{
    if (request->id && take_id(&container->state, options->state_root, request->id, error))
        return -error->code;
    container->claimed = true;
    if (scratch_is_needed(container->config, options->sentry.overlay) &&
        scratch_create(&container->scratch, options->policy.scratch, error))
        return -error->code;
    if (!request->id)
        return 0;
    struct state_record *record = &container->record;
    record->transient = !request->io.detached && !request->keep;
    record->created = clock_read(CLOCK_REALTIME);
    record->creator = host_process_find(getpid());
    snprintf(record->bundle, sizeof(record->bundle), "%s", container->config->bundle);
    memcpy(record->scratch, container->scratch.path, sizeof(record->scratch));
    const struct container_lasting *lasting = request->lasting;
    int err = lasting ? save_lasting(container, lasting->store, error) : save_config(container, error);
    if (!err)
        err = container_save_cgroups(container, error);
    if (!err)
        err = container_save(container, error);
    return err || !lasting ? err : durable_create(container, lasting, error);
}

static int plan_cgroups(struct container *container, const struct runtime_options *options, const char *id,
                        struct error *error)
{
    struct cgroups_request request = {
        .id = id,
        .is_job = options->sentry.init,
        .path = container->config->cgroups_path,
        .systemd = options->cgroup_manager == MANAGER_SYSTEMD,
        .disabled = options->cgroup_manager == MANAGER_DISABLED,
        .resources = &container->config->resources,
        .ceilings = &options->policy.ceilings,
    };
    if (cgroups_plan(&container->cgroups, &request, error))
        return -error->code;
    struct resource_limits limits = cgroups_resource_limits(&container->cgroups, request.resources);
    container_note_cpu_limit(container, &limits);
    return 0;
}

static int open_strace(struct streams *streams, const struct runtime_options *options,
                       struct broker_process *setup, struct error *error)
{
    AUTO_CLOSE int file = options->strace_file
                              ? open(options->strace_file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
                              : -1;
    if (options->strace_file && file < 0)
        return error_system(error, errno, "--strace: %s", options->strace_file);
    setup->broker.sandbox.strace = options->strace
                                       ? streams_add(streams, file < 0 ? STDERR_FILENO : file,
                                                     STREAM_OTHER_OUTPUT, "the output of --strace")
                                       : -1;
    return streams_result(streams, error);
}

/* A lasting sandbox keeps none of its creator's streams. The caller closes the two files. */
static int open_durable_files(struct container *container, const struct runtime_options *options, int *log,
                              int *end, struct broker_process *setup, struct error *error)
{
    struct sandbox_setup *sandbox = &setup->broker.sandbox;
    sandbox->terminal = sandbox->stdio[0] = sandbox->stdio[1] = sandbox->stdio[2] = -1;
    setup->relayed = &container->io.streams;
    *log = durable_open(container, DURABLE_MESSAGES, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, error);
    *end = *log < 0 ? *log : durable_open(container, DURABLE_END, O_WRONLY | O_CREAT | O_TRUNC, error);
    setup->log = options->log_file ? log_fd() : *log;
    setup->broker.report_copy = *end;
    return *end < 0 ? *end : open_strace(setup->relayed, options, setup, error);
}

static int open_streams(struct container *container, const struct runtime_options *options,
                        const struct guest_io_request *request, struct broker_process *setup,
                        struct error *error)
{
    struct guest_io *io = &container->io;
    struct guest_io_request limited = *request;
    limited.truncate = options->policy.ceilings.truncate_output;
    if (guest_io_open(io, &container->config->process, &limited, error))
        return -error->code;
    setup->broker.sandbox.terminal = io->given.terminal;
    memcpy(setup->broker.sandbox.stdio, io->given.stdio, sizeof(io->given.stdio));
    setup->broker.sandbox.preserved = io->given.preserved;
    setup->broker.sandbox.preserved_count = io->given.preserved_count;
    setup->relayed = request->detached ? &io->streams : NULL;
    /*
     * With a console socket, standard error is not the container's, and its reader waits for its end. So
     * messages go to the pty.
     */
    setup->log = request->console_socket && !options->log_file
                     ? io->console.slave
                     : streams_add(&io->streams, log_fd(), STREAM_MESSAGES, "the log");
    return open_strace(&io->streams, options, setup, error);
}

static int fork_broker(struct container *container, struct broker_process *setup,
                       const struct upstream_proxy *proxy, struct error *error)
{
    int directory = container->state.directory, ends[2];
    AUTO_CLOSE int listener =
        directory < 0 ? -1 : unix_socket_bind(directory, STATE_CONTROL, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (directory >= 0 && listener < 0)
        return error_system(error, -listener, "cannot make the control socket in %s", container->state.root);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    container->control = ends[0];
    AUTO_CLOSE int creator = ends[1];
    if (!setup->relayed && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    container->io.drain = setup->relayed ? -1 : ends[0];
    AUTO_CLOSE int drain = setup->relayed ? -1 : ends[1];
    setup->drain = drain;
    setup->broker.creator = creator;
    setup->broker.listener = listener;
    setup->hook_state = container_hook_state(container, CONTAINER_CREATING);
    setup->cgroups = &container->cgroups;
    setup->broker.sandbox.anonymous = listener < 0;
    setup->broker.network = broker_network_settings(
        &setup->broker.sandbox, namespace_is_inherited(container->config, OCI_NAMESPACE_NETWORK));
    setup->broker.network.proxy = proxy;
    setup->broker.network.proxy_in_environment = upstream_proxy_is_in_environment();
    setup->broker.detached = setup->relayed;
    if (mount_sources_open(container->config, &container->scratch, container->control, error))
        return -error->code;

    pid_t broker = namespaces_fork(container->config, &container->cgroups, mount_sources_confirm, error);
    if (!broker)
        _exit(broker_process_run(setup));
    mount_sources_close();
    if (broker < 0)
        return broker;
    container->child = broker;
    container->record.broker = host_process_find(broker);
    return container_save(container, error);
}

static int await_broker(const struct container *container, struct results *results, struct error *error)
{
    int err = control_await(container->control, TIME_NEVER, NULL, error);
    if (err == -ESRCH)
        return error_set(error, ECHILD, "the broker ended while it was setting up the container");
    results->broker_refused = err;
    return err;
}

static int run_runtime_hooks(const struct container *container, struct results *results, struct error *error)
{
    if (!broker_waits_for_hooks(container->config))
        return 0;
    struct hook_state state = container_hook_state(container, CONTAINER_CREATING);
    int err = await_broker(container, results, error);
    if (!err)
        err = hooks_run(&state, OCI_HOOK_PRESTART, error);
    if (!err)
        err = hooks_run(&state, OCI_HOOK_CREATE_RUNTIME, error);
    return err ? err : control_send(container->control, (struct control_request){0}, -1, error);
}

/* Until the last save a lasting sandbox is transient, so that a creator that is killed leaves its name free.
 */
static int start_lasting(struct container *container, struct error *error)
{
    if (control_ask(container->control, (struct control_request){.type = CONTROL_START}, CONTROL_TIMEOUT,
                    error))
        return -error->code;
    container->record.phase = CONTAINER_RUNNING;
    container->record.transient = false;
    return durable_save(container, error);
}

/* Detaching is the last step, so that the broker ends with a creator that dies at any other. */
static int publish(struct container *container, const struct container_request *request, struct error *error)
{
    container->record.phase = CONTAINER_CREATED;
    int err = request->lasting ? start_lasting(container, error) : 0;
    if (!err)
        err = container_save(container, error);
    if (!err)
        err = host_process_write_pid_file(request->pid_file, container->child, error);
    if (err || !request->io.detached)
        return err;
    return control_ask(container->control, (struct control_request){.type = CONTROL_DETACH}, CONTROL_TIMEOUT,
                       error);
}

static int build(struct container *container, const struct runtime_options *options,
                 const struct container_request *request, struct error *error)
{
    struct broker_process setup = {
        .broker.sandbox = {.config = container->config,
                           .policy = &options->policy,
                           .options = options->sentry,
                           .snapshot = request->snapshot > 0 ? request->snapshot : -1},
        .broker.first_timeout = request->lasting ? request->lasting->timeout : 0,
    };
    CLEANUP(host_ports_close) struct host_ports ports = {0};
    CLEANUP(upstream_proxy_free) struct upstream_proxy *proxy = NULL;
    CLEANUP(proxy_inputs_free) struct proxy_inputs inputs = {0};
    int err = host_check_config(container->config, error)
                  ?: proxy_setup_gather(container->config, &options->policy, &inputs,
                                        &setup.broker.sandbox.proxy, error);
    if (!err && !request->id)
        err = host_ports_check_fixed(&options->policy.published, error);
    /* Of the host's programs, a job gets only what every user can read. */
    const struct policy *policy = &options->policy;
    if (!err && options->sentry.init && (policy->mount_count || policy->rootfs || policy->tools))
        err = own_directories_find(container->config, options->state_root, error);
    if (!err)
        err = upstream_proxy_prepare(options->policy.proxy, &proxy, error);
    if (!err)
        err = seccomp_profile_compile(&container->config->seccomp, &options->policy.denied_syscalls, error);
    if (!err)
        err = platform_choice_settle(options->platform, &setup.broker.sandbox.options.notify, error);
    if (err)
        return err;

    /*
     * From here on a signal must not end this process before it has cleaned up. They wait for the workload.
     */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    err = plan_cgroups(container, options, request->id, error);
    if (!err)
        err = claim(container, options, request, error);
    if (err == -EEXIST && !container->claimed)
        options->results->state = RESULTS_FOREIGN;
    if (!err && inputs.secrets.count)
        err = state_write(&container->state, STATE_SHOWN, &inputs.shown, error);
    if (!err)
        err = host_ports_open(&ports, &options->policy.published, error);
    if (!err)
        err = results_begin(options->results, container->config, options->sentry.overlay, error);
    setup.broker.report_copy = options->results->copy;
    AUTO_CLOSE int log = -1, end = -1;
    if (!err)
        err = request->lasting ? open_durable_files(container, options, &log, &end, &setup, error)
                               : open_streams(container, options, &request->io, &setup, error);
    if (!err)
        err = fork_broker(container, &setup, proxy, error);
    fd_close(&container->io.console.slave);
    if (request->io.detached)
        streams_close(&container->io.streams);
    else if (!err)
        err = streams_start_output(&container->io.streams, error);
    if (!err)
        err = run_runtime_hooks(container, options->results, error);
    if (!err)
        err = await_broker(container, options->results, error);
    if (!err)
        err = host_ports_hand_over(&ports, container->control, error);
    if (!err)
        err = secrets_deliver(&inputs.secrets, container->control, error);
    return err ? err : publish(container, request, error);
}

/* If another csbx has deleted it meanwhile, its cgroup's name may be a new container's by now. */
static void discard(struct container *container)
{
    struct error error;
    if (container->claimed && !state_lock(&container->state, TIME_NEVER) &&
        container_delete(container, &error))
        log_warning("%s", error.text);
    if (container->child > 0)
        kill(container->child, SIGKILL);
}

int container_create(struct container *container, const struct runtime_options *options,
                     const struct container_request *request, struct error *error)
{
    container->config = request->config;
    results_note(options->results, &options->policy);
    int err = build(container, options, request, error);
    if (err) {
        discard(container);
        /* All signals may be blocked by now, so nothing else could end a wait for a stalled reader. */
        container->io.deadline = clock_now() + DRAIN_GRACE;
        log_set_timeout(DRAIN_MESSAGE_GRACE);
    }
    return err;
}

int container_run(const struct runtime_options *options, const struct container_request *request,
                  struct error *error)
{
    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    if (container_create(&container, options, request, error))
        return -error->code;
    int err = request->io.detached ? 0 : guest_io_attach(&container.io, error);
    if (!err)
        err = container_start(&container, error);
    if (!err && request->io.detached)
        return 0;
    int status = err ? err : supervision_run(&container, options->sentry.init, error);
    if (err || !request->keep)
        discard(&container);
    if (status < 0)
        container.io.deadline = MIN(container.io.deadline, clock_now() + DRAIN_GRACE);
    guest_io_close(&container.io);
    options->results->deadline = container.io.deadline;
    if (container.io.deadline != TIME_NEVER)
        log_set_timeout(DRAIN_MESSAGE_GRACE);
    return status < 0 ? status : results_finish(options->results, status, NULL);
}
