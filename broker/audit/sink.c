#include "broker/audit/sink.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/shared_region.h"
#include "broker/audit/format.h"
#include "broker/audit/log.h"
#include "broker/control/steps.h"
#include "broker/results/outcome.h"
#include "broker/results/result_file.h"
#include "policy/quantity.h"

/* The delay from a record to the next drain of the ring, and so how far the file lags behind. */
#define DRAIN_INTERVAL (50 * MILLISECOND)

static struct {
    struct audit_reader reader; /* has no ring if none was made, or once it was found corrupt */
    struct audit_log log;
    bool logging, started;
    uint64_t max_output;
    struct audit_counters counters;
    struct loop_watch doorbell;
    struct timer drain_timer;
} audit_sink;

static void note(const struct audit_record *record)
{
    audit_counters_add(&audit_sink.counters, record);
    if (record->step)
        steps_count(record);
    if (audit_sink.logging)
        audit_log_add(&audit_sink.log, record);
}

/* Consumes the records in the ring. Returns whether there were any. */
static bool drain(void)
{
    struct audit_reader *reader = &audit_sink.reader;
    if (!reader->ring)
        return false;
    struct audit_record record;
    int found, count = 0;
    audit_reader_begin(reader);
    for (; (found = audit_reader_next(reader, &record)) > 0; count++)
        note(&record);
    audit_reader_end(reader);
    uint64_t output = reader->ring->output_bytes;
    audit_sink.counters.output = audit_sink.max_output ? MIN(output, audit_sink.max_output) : output;
    audit_sink.counters.line_is_open = reader->ring->open_lines;

    if (found < 0) {
        reader->ring = NULL;
        outcome_abort("the sentry sent a damaged audit record");
    } else if (output > audit_sink.counters.output) {
        outcome_stop(AUDIT_MAX_OUTPUT, "it wrote more than %s%s of output",
                     quantity_format(QUANTITY_SIZE, audit_sink.max_output).text,
                     audit_sink.max_output % KIB ? " bytes" : "");
    }
    return count;
}

/* Stops the job when the log is full: otherwise a guest could hide an action behind a flood of others. */
static void stop_if_log_is_full(void)
{
    if (audit_sink.log.failure == EFBIG && audit_sink.log.size > AUDIT_LOG_MAX_BYTES)
        outcome_stop(AUDIT_LOG, "its audit log reached %lu MiB", AUDIT_LOG_MAX_BYTES / MIB);
    else if (audit_sink.log.failure)
        outcome_stop(AUDIT_LOG, "its audit log cannot grow: %s", strerror(audit_sink.log.failure));
}

static bool catch_up(void)
{
    bool found = drain();
    if (audit_sink.logging) {
        audit_log_flush(&audit_sink.log);
        stop_if_log_is_full();
    }
    return found;
}

static void schedule_drain(void)
{
    if (audit_sink.started && !audit_sink.drain_timer.armed)
        loop_arm(&audit_sink.drain_timer, clock_now() + DRAIN_INTERVAL);
}

static void on_drain_timer(struct timer *timer)
{
    if (catch_up() || (audit_sink.reader.ring && !audit_reader_sleep(&audit_sink.reader)))
        schedule_drain();
}

static void on_doorbell(struct loop_watch *watch, uint32_t events)
{
    catch_up();
    schedule_drain();
}

/* Lists the policy's mounts, from which `csbx audit` learns which files are the project's. */
static void format_mounts(struct buffer *members, const struct policy *policy)
{
    AUTO_BUFFER struct buffer list = BUFFER_INIT(AUDIT_MAX_MOUNTS_BYTES);
    for (size_t i = 0; i < policy->mount_count; i++)
        buffer_append(&list, policy->mounts[i].destination, strlen(policy->mounts[i].destination) + 1);
    if (list.size)
        audit_format_list(members, "mounts", list.data, list.size, '\0');
}

/* Lists the rules of --allow-http, so that a policy learned from the log does not open their hosts to all. */
static void format_request_rules(struct buffer *members, const struct policy_allowance *network)
{
    AUTO_BUFFER struct buffer list = BUFFER_INIT(AUDIT_MAX_DETAIL_BYTES);
    for (const struct policy_list *layer = network->layers; layer < network->layers + network->layer_count;
         layer++)
        for (size_t i = 0; i < layer->count; i++)
            if (strchr(layer->items[i], ' '))
                buffer_append(&list, layer->items[i], strlen(layer->items[i]) + 1);
    if (list.size)
        audit_format_list(members, "allow_http", list.data, list.size, '\0');
}

static int create_log(const struct sandbox_setup *setup, struct audit_channel *channel, struct error *error)
{
    const char *path = setup->policy->audit;
    struct result_file file = RESULT_FILE_INIT;
    int err = result_file_prepare(&file, "--audit", path, setup->config, setup->options.overlay, error);
    AUTO_CLOSE int directory = file.directory;
    if (err)
        return err;
    int fd = result_file_begin(&file);
    if (fd < 0)
        return error_system(error, -fd, "--audit: %s", path);
    result_file_claim(fd);
    struct stat status = {0};
    AUTO_BUFFER struct buffer members = BUFFER_INIT(MIB);
    format_mounts(&members, setup->policy);
    format_request_rules(&members, &setup->policy->network);
    err = audit_log_begin(&audit_sink.log, fd, AUDIT_LOG_MAX_BYTES, buffer_text(&members));
    if (!err)
        err = (int)errno_result(fstat(fd, &status));
    err = result_file_end(&file, err);
    if (err)
        return error_system(error, -err, "--audit: %s", path);
    channel->log_device = status.st_dev;
    channel->log_inode = status.st_ino;
    audit_sink.logging = true;
    return 0;
}

/* Without a ring the sentry's records are dropped, so each rule that can refuse something has to be listed.
 */
static bool needs_ring(const struct policy *policy)
{
    const struct policy_ceilings *ceilings = &policy->ceilings;
    return policy->audit || policy->report || policy->report_fd || policy->denied_paths.count ||
           policy->hidden_paths.count || policy->denied_syscalls.count || policy->programs.layer_count ||
           policy->network.layer_count || ceilings->memory || ceilings->pids || ceilings->disk ||
           ceilings->output;
}

int audit_sink_prepare(const struct sandbox_setup *setup, struct audit_channel *channel, struct buffer *kept,
                       struct error *error)
{
    *channel = (struct audit_channel){.ring_fd = -1, .doorbell = -1};
    if (!needs_ring(setup->policy))
        return 0;
    struct audit_ring *ring;
    int ring_fd = shared_region_create(sizeof(*ring), (void **)&ring);
    int doorbell = ring_fd < 0 ? ring_fd : (int)errno_result(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    if (doorbell < 0)
        return error_system(error, -doorbell, "cannot make the ring for audit records");
    ring->asleep = 1;
    *channel = (struct audit_channel){.ring = ring, .ring_fd = ring_fd, .doorbell = doorbell};
    audit_sink.reader.ring = ring;
    audit_sink.doorbell = (struct loop_watch){doorbell, on_doorbell};
    audit_sink.max_output = setup->options.lasting ? 0 : setup->policy->ceilings.output;
    buffer_append(kept, &doorbell, sizeof(doorbell));

    int err = setup->policy->audit ? create_log(setup, channel, error) : 0;
    if (audit_sink.logging)
        buffer_append(kept, &audit_sink.log.fd, sizeof(audit_sink.log.fd));
    return err;
}

int audit_sink_start(struct error *error)
{
    if (!audit_sink.reader.ring)
        return 0;
    audit_sink.drain_timer.expire = on_drain_timer;
    audit_sink.started = true;
    /* Edge-triggered, so that the eventfd need never be read: the sentry could make a read block. */
    int err = loop_add(&audit_sink.doorbell, EPOLLIN | EPOLLET);
    return err ? error_system(error, -err, "cannot listen for audit records") : 0;
}

static void add_own(struct audit_record record)
{
    drain();
    record.time = clock_read(CLOCK_REALTIME);
    note(&record);
    if (audit_sink.logging) {
        stop_if_log_is_full();
        schedule_drain();
    }
}

void audit_sink_disconnect(struct audit_actor actor, enum audit_action protocol, const char *address,
                           const char *name, uint64_t sent, uint64_t received)
{
    add_own((struct audit_record){AUDIT_DISCONNECT, protocol, .pid = actor.pid, .step = actor.step,
                                  .subject = address, .detail = name, .sent = sent, .received = received});
}

void audit_sink_refusal(struct audit_actor actor, enum audit_rule rule, enum audit_action action,
                        const char *subject, const char *detail)
{
    add_own((struct audit_record){AUDIT_REFUSAL, action, rule, actor.pid, actor.step, .subject = subject,
                                  .detail = detail});
}

void audit_sink_limit(uint32_t step, enum audit_rule rule, const char *detail)
{
    add_own((struct audit_record){AUDIT_LIMIT, .rule = rule, .step = step, .detail = detail});
}

void audit_sink_add(struct audit_actor actor, struct audit_record record)
{
    record.pid = actor.pid;
    record.step = actor.step;
    add_own(record);
}

const struct audit_counters *audit_sink_counters(void)
{
    catch_up();
    return &audit_sink.counters;
}

uint64_t audit_sink_finish(const char *members)
{
    if (audit_sink.logging)
        audit_log_end(&audit_sink.log, members);
    audit_sink.logging = false;
    return audit_sink.log.lost;
}
