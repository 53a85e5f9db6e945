#include "sentry/platform/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "sentry/platform/seccomp_abi.h"

static uint32_t action_for(const struct platform_options *options, const struct call_policy *policy,
                           enum verdict verdict)
{
    if (verdict == VERDICT_FORBID)
        return SCMP_ACT_ERRNO(EPERM);
    if (verdict == VERDICT_HOST && !options->strict && !policy->watched)
        return SCMP_ACT_ALLOW;
    /*
     * Host calls stop and do not notify under --strict: an interrupted notification looks just like an
     * interrupted futex or wait4, and only one of them may give EINTR.
     */
    return verdict == VERDICT_INTERCEPT && options->notify ? SCMP_ACT_NOTIFY : SCMP_ACT_TRACE(0);
}

static int add_call(scmp_filter_ctx filter, const struct platform_options *options, int number,
                    const struct call_policy *policy)
{
    if (policy->class == CALL_REFUSED)
        return seccomp_rule_add_exact(filter, SCMP_ACT_ERRNO(policy->error), number, 0);
    const struct filter_rule plain[2] = {
        {.verdict = policy->class == CALL_HOST ? VERDICT_HOST : VERDICT_INTERCEPT}};
    int err = 0;
    for (const struct filter_rule *rule = policy->rules ? policy->rules : plain; !err && rule->verdict;
         rule++) {
        unsigned count = !rule->tests[0].op ? 0 : !rule->tests[1].op ? 1 : 2;
        err = seccomp_rule_add_exact_array(filter, action_for(options, policy, rule->verdict), number, count,
                                           rule->tests);
    }
    return err;
}

bool filter_may_notify(const struct platform_options *options, long number)
{
    const struct call_policy *policy = options->policy(number);
    if (!options->notify || !policy)
        return false;
    for (const struct filter_rule *rule = policy->rules; rule && rule->verdict; rule++)
        if (rule->verdict == VERDICT_INTERCEPT)
            return true;
    return !policy->rules && policy->class != CALL_HOST;
}

/* Ends 32-bit calls, and leaves the number of any other for the instructions that follow. */
static void append_start(struct buffer *program)
{
    const struct sock_filter start[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    };
    buffer_append(program, start, sizeof(start));
}

static void append_answer(struct buffer *program, uint32_t number, uint32_t action)
{
    const struct sock_filter answer[] = {
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
    };
    buffer_append(program, answer, sizeof(answer));
}

/* What libseccomp cannot say: a trap that carries data, and numbers that are no calls. */
static void append_watched(const struct platform_options *options, struct buffer *program)
{
    bool any = false;
    for (uint32_t number = 0; number < CALL_NUMBERS; number++) {
        const struct call_policy *policy = options->policy(number);
        if (!policy || !policy->watched)
            continue;
        any = true;
        if (policy->class == CALL_REFUSED)
            append_answer(program, number, SECCOMP_RET_TRAP | FILTER_REFUSAL_MARK);
    }
    if (any) {
        append_answer(program, CALL_KILL_THREAD, SECCOMP_RET_KILL_THREAD);
        append_answer(program, CALL_KILL_PROCESS, SECCOMP_RET_KILL_PROCESS);
    }
}

/*
 * libseccomp has one answer both for arguments that no rule accepts and for calls that no rule names. The
 * first must be EINVAL, so the second, x32 numbers included, gets its ENOSYS from these instructions ahead of
 * it.
 */
static void append_unlisted(const struct platform_options *options, struct buffer *program)
{
    for (uint32_t first = 0, last; first <= CALL_NUMBERS; first = last + 1) {
        last = first;
        if (options->policy(first))
            continue;
        while (last < CALL_NUMBERS && !options->policy(last + 1))
            last++;
        const struct sock_filter gap[] = {
            BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, first, 0, 2),
            BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, last == CALL_NUMBERS ? UINT32_MAX : last, 1, 0),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        };
        buffer_append(program, gap, sizeof(gap));
    }
}

int filter_export(scmp_filter_ctx filter, struct buffer *program)
{
    /* A binary search over the call numbers, in place of a comparison with each. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    int err = fd < 0 ? -errno : seccomp_export_bpf(filter, fd);
    if (!err && lseek(fd, 0, SEEK_SET))
        err = -errno;
    return err ? err : buffer_read_fd(program, fd);
}

int filter_compile(const struct platform_options *options, struct buffer *program)
{
    /* Told, so that it does not probe the kernel: whether notifications work is found out elsewhere. */
    seccomp_api_set(5);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EINVAL));
    if (!filter)
        return -ENOMEM;
    int err = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    for (int number = 0; !err && number < CALL_NUMBERS; number++)
        if (options->policy(number))
            err = add_call(filter, options, number, options->policy(number));
    append_start(program);
    append_watched(options, program);
    append_unlisted(options, program);
    if (!err)
        err = filter_export(filter, program);
    seccomp_release(filter);
    return err;
}

int filter_load(const struct buffer *program, unsigned long flags)
{
    struct sock_fprog loaded = {(unsigned short)(program->size / sizeof(struct sock_filter)),
                                (void *)program->data};
    return (int)errno_result(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &loaded));
}

unsigned long filter_flags(bool notify)
{
    return notify ? SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0;
}
