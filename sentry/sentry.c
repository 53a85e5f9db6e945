/* The sentry's start and its main loop. */
#include "sentry/sentry.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "sentry/first_process.h"
#include "sentry/fs/tty/tty.h"
#include "sentry/hooks.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/signals.h"
#include "sentry/kernel/worker.h"
#include "sentry/mount_tree.h"
#include "sentry/net/net.h"
#include "sentry/platform/platform.h"

/* All that guests can make the sentry allocate, together. */
#define MEMORY_BUDGET GIB

static struct loop_watch broker, resizes;
static bool started, broker_gone;

int sentry_compile_guest_filter(const struct sentry_options *options, struct buffer *program)
{
    struct platform_options platform = hooks_platform_options(options, false);
    return filter_compile(&platform, program);
}

static int tell_broker(enum sentry_message_type type, int number, const struct error *error)
{
    struct sentry_message message = {type, number, error ? *error : (struct error){0}};
    return fd_send(broker.fd, &message, sizeof(message), -1);
}

static void start_first_process(void)
{
    struct task *task = process_leader(kernel.init);
    if (started || !task)
        return;
    started = true;
    /* The runtime's own code made this call, with an empty path. */
    exec_start(task, task->thread.call.arg[0], task->thread.call.arg[1]);
}

static void on_broker_message(struct loop_watch *watch, uint32_t events)
{
    struct sentry_message message;
    if (fd_receive(broker.fd, &message, sizeof(message), NULL) != sizeof(message))
        broker_gone = true;
    else if (message.type == MESSAGE_START)
        start_first_process();
    else if (message.type == MESSAGE_SIGNALLED)
        signal_notify(kernel.init);
}

static void on_resize(struct loop_watch *watch, uint32_t events)
{
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof(info)) > 0)
        tty_console_resized();
}

static int start_subsystems(const struct sentry_setup *setup)
{
    uint64_t key[2];
    sigset_t resize;
    sigemptyset(&resize);
    sigaddset(&resize, SIGWINCH);
    resizes = (struct loop_watch){signalfd(-1, &resize, SFD_NONBLOCK | SFD_CLOEXEC), on_resize};
    if (resizes.fd < 0 || getrandom(key, sizeof(key), 0) != sizeof(key))
        return -errno;
    hash_seed(key);
    memory_set_budget(memory_in_use() + MEMORY_BUDGET);

    const struct oci_config *config = setup->config;
    kernel.started = clock_read(CLOCK_BOOTTIME);
    snprintf(kernel.hostname, sizeof(kernel.hostname), "%s",
             config->hostname ? config->hostname : "localhost");
    snprintf(kernel.domainname, sizeof(kernel.domainname), "%s",
             config->domainname ? config->domainname : "(none)");
    int err = loop_init();
    if (!err)
        err = loop_add(&broker, EPOLLIN);
    if (!err)
        err = loop_add(&resizes, EPOLLIN);
    if (!err)
        err = hooks_install(setup);
    if (!err)
        err = workers_start();
    return err ? err : net_init(setup->network, setup->options.host_sockets);
}

/* Guests may open as many host files as the sentry can. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_NOFILE, &limit))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int create(const struct sentry_setup *setup, int (*restrict_calls)(struct error *error),
                  struct error *error)
{
    struct fs_context *fs = NULL;
    int err = start_subsystems(setup);
    if (err)
        return error_system(error, -err, "cannot start the sentry");
    err = mount_tree_build(setup, &fs, error);

    /*
     * Even after a failure: an exit now would kill the guest under the broker's hands, and hide the reason.
     */
    struct sentry_message guest;
    int procfs;
    if (fd_receive(broker.fd, &guest, sizeof(guest), &procfs) != sizeof(guest) || guest.type != MESSAGE_GUEST)
        return error_set(error, EPIPE, "the broker has gone");
    if (err)
        return err;
    host_view_init(procfs, setup->system_files);

    struct task *task;
    err = first_process_create(&setup->config->process, guest.number, fs, &task, error);
    fs_context_put(fs);
    raise_descriptor_limit();
    if (!err)
        err = platform_seize(&task->thread, guest.number, error);
    if (!err)
        err = tell_broker(MESSAGE_TRACING, 0, NULL);
    if (!err)
        err = platform_await_first_call(&task->thread, error);
    if (!err)
        err = restrict_calls(error);
    return err ? err : first_process_prepare(setup, task, error);
}

int sentry_run(const struct sentry_setup *setup, int (*restrict_calls)(struct error *error))
{
    struct error error = {EPIPE, 0, "the broker has gone"};
    broker = (struct loop_watch){setup->broker, on_broker_message};
    if (create(setup, restrict_calls, &error)) {
        tell_broker(MESSAGE_FAILED, 0, &error);
        return 1;
    }
    int err = tell_broker(MESSAGE_CREATED, 0, NULL);
    while (!err && !broker_gone && !(kernel.init->zombie && tty_console_drained() && net_is_drained()))
        err = loop_turn();
    return err || broker_gone || tell_broker(MESSAGE_FINISHED, kernel.fatal_signal, NULL);
}
