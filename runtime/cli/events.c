#include <errno.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "policy/quantity.h"
#include "runtime/cgroups/files.h"
#include "runtime/cgroups/meters.h"
#include "runtime/cli/cli.h"
#include "runtime/sandbox/sandbox.h"

static const char help[] =
    "Usage: csbx [FLAG...] events [--interval DURATION] [--stats] ID\n"
    "\n"
    "Prints a line of JSON with a container's use of resources at each interval, and one whenever it runs\n"
    "out of memory, until it stops. The figures are its cgroup's, and include csbx's own processes.\n"
    "\n"
    "  --interval DURATION  by default 5s\n"
    "  --stats              print the figures once and exit\n";

struct reporter {
    const struct container *container;
    const char *id;
    int64_t interval;
    struct cgroup_meters meters;
    struct loop_watch oom, broker;
    struct timer timer;
    bool stopped;
    struct error *error;           /* has a code after a failure */
    const struct sandbox *sandbox; /* if its broker is to be asked, since no cgroup counts its memory */
};

/* Under the names that a cgroup's figures have. */
static void write_usage(const struct sandbox_usage *usage, struct json_writer *writer)
{
    json_open_object(writer, "cpu");
    json_open_object(writer, "usage");
    json_put_unsigned(writer, "total", usage->cpu_time);
    json_close_object(writer);
    json_close_object(writer);
    json_open_object(writer, "memory");
    json_open_object(writer, "usage");
    json_put_unsigned(writer, "limit", usage->memory_limit ?: UINT64_MAX);
    json_put_unsigned(writer, "usage", usage->memory);
    json_close_object(writer);
    json_close_object(writer);
    json_open_object(writer, "pids");
    json_put_unsigned(writer, "current", usage->tasks);
    if (usage->task_limit)
        json_put_unsigned(writer, "limit", usage->task_limit);
    json_close_object(writer);
}

static void print_event(const struct reporter *reporter, bool stats)
{
    struct sandbox_usage usage = {0};
    if (stats && reporter->sandbox && sandbox_usage(reporter->sandbox, &usage, reporter->error))
        return;
    AUTO_BUFFER struct buffer text = BUFFER_INIT(16 * MIB);
    struct json_writer writer = json_writer_start(&text, false);
    json_open_object(&writer, NULL);
    json_put_string(&writer, "type", stats ? "stats" : "oom");
    json_put_string(&writer, "id", reporter->id);
    if (stats) {
        json_open_object(&writer, "data");
        if (reporter->sandbox)
            write_usage(&usage, &writer);
        else
            cgroups_write_stats(&reporter->container->cgroups, &writer);
        json_close_object(&writer);
    }
    json_close_object(&writer);
    cli_print_json(&writer, reporter->error);
}

static void on_interval(struct timer *timer)
{
    const struct reporter *reporter = container_of(timer, struct reporter, timer);
    print_event(reporter, true);
    loop_arm(timer, time_add(clock_now(), reporter->interval));
}

static void on_oom(struct loop_watch *watch, uint32_t events)
{
    struct reporter *reporter = container_of(watch, struct reporter, oom);
    if (cgroup_meters_ran_out(&reporter->meters))
        print_event(reporter, false);
}

static void on_stop(struct loop_watch *watch, uint32_t events)
{
    struct reporter *reporter = container_of(watch, struct reporter, broker);
    on_oom(&reporter->oom, 0);
    reporter->stopped = true;
}

static int follow(struct reporter *reporter)
{
    struct error *error = reporter->error;
    AUTO_CLOSE int broker = host_process_open(reporter->container->record.broker);
    if (broker < 0)
        return broker == -ESRCH ? 0 : error_system(error, -broker, "cannot find the container's broker");
    if (cgroup_meters_open(&reporter->meters, &reporter->container->cgroups, error))
        return -error->code;
    reporter->broker = (struct loop_watch){broker, on_stop};
    reporter->oom.ready = on_oom;
    reporter->timer.expire = on_interval;
    int err = loop_init();
    if (!err)
        err = loop_add(&reporter->broker, EPOLLIN);
    if (!err)
        err = cgroup_meters_watch_oom(&reporter->meters, &reporter->oom);
    loop_arm(&reporter->timer, time_add(clock_now(), reporter->interval));
    while (!err && !error->code && !reporter->stopped)
        err = loop_turn();
    loop_disarm(&reporter->timer);
    cgroup_meters_close(&reporter->meters);
    if (err)
        return error_system(error, -err, "cannot wait for events");
    /* A sandbox that stops while it is asked for its figures ends the events as any other does. */
    return error->code == ESRCH ? 0 : -error->code;
}

int cli_events(const struct runtime_options *options, int argc, char **argv, struct error *error)
{
    const char *interval_text = "5s";
    bool once = false;
    const struct cli_flag flags[] = {{"interval", .value = &interval_text}, {"stats", .given = &once}, {0}};
    int err = cli_parse(argc, argv, &(struct cli_syntax){help, flags, .minimum = 1, .maximum = 1}, error);
    if (err)
        return MIN(err, 0);
    uint64_t interval;
    if (quantity_parse(QUANTITY_DURATION, interval_text, &interval, error))
        return error_prefix(error, "--interval");
    if (!interval)
        return error_set(error, EINVAL, "duration interval must be greater than 0");

    AUTO_CONTAINER struct container container = CONTAINER_INIT;
    AUTO_BUFFER struct buffer pids = BUFFER_INIT(GIB);
    if (container_load(&container, options->state_root, argv[optind], CONTAINER_UNLOCKED, error))
        return -error->code;
    if (container_status(&container) == CONTAINER_STOPPED)
        return error_set(error, ESRCH, "container with id %s is not running", argv[optind]);
    struct reporter reporter = {&container, argv[optind], (int64_t)interval, .error = error};
    struct sandbox_place place;
    AUTO_SANDBOX struct sandbox sandbox = SANDBOX_INIT;
    if (*container.record.durable && !cgroup_has(&container.cgroups, CGROUP_MEMORY)) {
        if (sandbox_place_find(&place, options->state_root, error) ||
            sandbox_open(&sandbox, &place, argv[optind], error))
            return -error->code;
        reporter.sandbox = &sandbox;
    } else if (cgroups_list_pids(&container.cgroups, &pids, error)) {
        return error_prefix(error, "there are no figures");
    }
    error->code = 0;
    if (!once)
        return follow(&reporter);
    print_event(&reporter, true);
    return -error->code;
}
