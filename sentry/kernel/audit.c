#include "sentry/kernel/audit.h"

#include "base/clock.h"

static struct audit_channel channel;
static bool logging;

void audit_start(const struct audit_channel *given, const struct policy *policy)
{
    channel = *given;
    logging = policy->audit;
}

bool audit_is_logging(void)
{
    return logging;
}

void audit_send(const struct caller *caller, struct audit_record record)
{
    if (!channel.ring || (!logging && !record.rule))
        return;
    record.pid = caller ? caller->pid : 0;
    record.time = clock_read(CLOCK_REALTIME);
    audit_ring_append(&channel, &record);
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
