#include "broker/spawn/guest_filter.h"

#include <errno.h>

#include "base/seccomp.h"
#include "broker/spawn/filter_assembler.h"

static uint32_t action_for(const struct sentry_options *options, const struct call_policy *policy,
                           enum verdict verdict)
{
    if (verdict == VERDICT_FORBID)
        return SCMP_ACT_ERRNO(EPERM);
    if (verdict == VERDICT_NO_FAMILY)
        return SCMP_ACT_ERRNO(EAFNOSUPPORT);
    if (verdict == VERDICT_HOST && !options->strict && !policy->watched)
        return SCMP_ACT_ALLOW;
    /*
     * Under --strict, host calls take a ptrace stop and not a notification: an interrupted notification looks
     * just like an interrupted futex or wait4, and only one of them may give EINTR.
     */
    return verdict == VERDICT_INTERCEPT && options->notify ? SCMP_ACT_NOTIFY : SCMP_ACT_TRACE(0);
}

static void add_entry(struct buffer *entries, struct filter_entry entry)
{
    buffer_append(entries, &entry, sizeof(entry));
}

static uint32_t action_by_class(const struct sentry_options *options, const struct call_policy *policy)
{
    if (policy->class == CALL_REFUSED)
        return policy->watched ? SECCOMP_RET_TRAP | FILTER_REFUSAL_MARK : SCMP_ACT_ERRNO(policy->error);
    return action_for(options, policy, policy->class == CALL_HOST ? VERDICT_HOST : VERDICT_INTERCEPT);
}

static void add_call(struct buffer *entries, const struct sentry_options *options, uint32_t number)
{
    const struct call_policy *policy = syscall_policy(number);
    if (!policy)
        return;
    if (policy->class == CALL_REFUSED || !policy->rules) {
        add_entry(entries,
                  (struct filter_entry){.number = number, .action = action_by_class(options, policy)});
        return;
    }
    for (const struct filter_rule *rule = policy->rules; rule->verdict; rule++)
        add_entry(entries, (struct filter_entry){number,
                                                 action_for(options, policy, rule->verdict),
                                                 {rule->tests[0], rule->tests[1]}});
}

int guest_filter_compile(const struct sentry_options *options, struct buffer *program)
{
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(MIB);
    for (uint32_t number = 0; number < CALL_NUMBERS; number++)
        add_call(&entries, options, number);
    add_entry(&entries, (struct filter_entry){.number = CALL_KILL_THREAD, .action = SECCOMP_RET_KILL_THREAD});
    add_entry(&entries,
              (struct filter_entry){.number = CALL_KILL_PROCESS, .action = SECCOMP_RET_KILL_PROCESS});
    return filter_assemble(&entries, (struct filter_defaults){SCMP_ACT_ERRNO(ENOSYS), SCMP_ACT_ERRNO(EINVAL)},
                           program);
}

unsigned long filter_flags(bool notify)
{
    return notify ? SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0;
}
