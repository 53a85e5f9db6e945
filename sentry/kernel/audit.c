#include "sentry/kernel/audit.h"

#include <unistd.h>

#include "base/fd.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/audit.h"

static struct audit_channel channel;
static uint64_t max_output;
static bool logging;

/* Adds the time, the pid and the step. */
static void audit_send(const struct caller *caller, struct audit_record record)
{
    if (!channel.ring || (!logging && !record.rule))
        return;
    record.pid = caller ? caller->pid : 0;
    record.step = caller ? caller->step : 0;
    record.time = clock_read(CLOCK_REALTIME);
    audit_ring_append(&channel, &record);
}

/*
 * Until a process has run something, it is the sentry that reads /etc/passwd and searches PATH in its name.
 * One refusal of that search is enough, and more could fill the ring while the broker still waits for the
 * sentry.
 */
void audit_vfs_record(const struct caller *caller, struct audit_record record)
{
    static pid_t searcher;
    if (!caller->is_task && !caller->is_client && !record.rule)
        return;
    if (caller->is_task && !container_of(caller, struct task, caller)->process->image.executable) {
        if (!record.rule || record.action == AUDIT_READ || caller->pid == searcher)
            return;
        searcher = caller->pid;
    }
    audit_send(caller, record);
}

void audit_start(const struct sentry_plan *plan)
{
    channel = plan->audit;
    max_output = plan->max_output ?: UINT64_MAX;
    logging = plan->logs_audit;
}

void audit_refusal(const struct caller *caller, enum audit_rule rule, enum audit_action action,
                   const char *subject, const char *detail)
{
    audit_send(caller,
               (struct audit_record){AUDIT_REFUSAL, action, rule, .subject = subject, .detail = detail});
}

void audit_limit(const struct caller *caller, enum audit_rule rule)
{
    audit_send(caller, (struct audit_record){AUDIT_LIMIT, .rule = rule});
}

void audit_exec(const struct caller *caller, const struct path *program, const struct buffer *arguments)
{
    if (!logging)
        return;
    AUTO_BUFFER struct buffer path = BUFFER_INIT(PLACE_MAX_BYTES);
    place_format((struct place){program, NULL}, &path);
    audit_send(caller, (struct audit_record){AUDIT_EXEC, .subject = path.data, .detail = arguments->data,
                                             .detail_size = arguments->size, .truncated = path.failed});
}

/*
 * Records whether the stream ends in the middle of a line. Descriptors share a bit modulo 64, which at worst
 * misplaces a newline.
 */
static void note_last_byte(int fd, char last)
{
    uint64_t bit = UINT64_C(1) << (unsigned)fd % 64, others = channel.ring->open_lines & ~bit;
    channel.ring->open_lines = last == '\n' ? others : others | bit;
}

ssize_t audit_write_output(int fd, const void *data, size_t size)
{
    if (!channel.ring)
        return errno_result(write(fd, data, size));
    uint64_t so_far = channel.ring->output_bytes;
    if (so_far < max_output) {
        ssize_t written = errno_result(write(fd, data, MIN(size, max_output - so_far)));
        channel.ring->output_bytes = so_far + MAX(written, 0);
        if (written > 0)
            note_last_byte(fd, ((const char *)data)[written - 1]);
        return written;
    }
    if (so_far == max_output && size) {
        channel.ring->output_bytes = so_far + 1;
        audit_ring_hurry(&channel);
    }
    return (ssize_t)size;
}
