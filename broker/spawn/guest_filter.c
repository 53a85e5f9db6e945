/*
 * The filter has two parts. The first settles every call whose number is enough. libseccomp compiles the
 * second, which tests arguments and answers EINVAL if no rule accepts them. It is given no more than that
 * because its time grows with the square of the number of calls, and is spent at every start.
 */
#include "broker/spawn/guest_filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/seccomp.h"

/* A marker for calls whose arguments decide. It is not a seccomp action. */
#define BY_ARGUMENTS UINT32_MAX
/* A conditional jump skips at most 255 instructions. */
#define MAX_SPANS_SKIPPED 128
#define LIBRARY_ROOM (8 * MIB)

/* A range of call numbers with the same action, which ends where the next span starts. */
struct span {
    uint32_t first, action;
};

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

static bool has_tests(const struct call_policy *policy)
{
    return policy && policy->class != CALL_REFUSED && policy->rules;
}

static int add_rules(scmp_filter_ctx filter, const struct sentry_options *options, int number)
{
    const struct call_policy *policy = syscall_policy(number);
    int err = 0;
    for (const struct filter_rule *rule = policy->rules; !err && rule->verdict; rule++) {
        unsigned count = !rule->tests[0].op ? 0 : !rule->tests[1].op ? 1 : 2;
        err = seccomp_rule_add_exact_array(filter, action_for(options, policy, rule->verdict), number, count,
                                           rule->tests);
    }
    return err;
}

/* Refuses 32-bit calls, and leaves the number of any other for the instructions that follow. */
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

static uint32_t action_by_number(const struct sentry_options *options, uint32_t number)
{
    const struct call_policy *policy = syscall_policy(number);
    if (!policy)
        return SCMP_ACT_ERRNO(ENOSYS);
    if (has_tests(policy))
        return BY_ARGUMENTS;
    if (policy->class == CALL_REFUSED)
        return policy->watched ? SECCOMP_RET_TRAP | FILTER_REFUSAL_MARK : SCMP_ACT_ERRNO(policy->error);
    return action_for(options, policy, policy->class == CALL_HOST ? VERDICT_HOST : VERDICT_INTERCEPT);
}

/* The last span covers all numbers above the table's, those of x32 included. */
static size_t find_spans(const struct sentry_options *options, struct span *spans)
{
    size_t count = 0;
    for (uint32_t number = 0; number <= CALL_NUMBERS; number++) {
        uint32_t action = action_by_number(options, number);
        if (!count || spans[count - 1].action != action)
            spans[count++] = (struct span){number, action};
    }
    return count;
}

/*
 * A binary search, of 2 * count - 1 instructions. Where arguments matter it jumps over the `following`
 * instructions that come after it.
 */
/* NOLINTNEXTLINE(misc-no-recursion): at most ten deep */
static void append_search(struct buffer *program, const struct span *spans, size_t count, size_t following)
{
    if (count == 1) {
        const struct sock_filter answer = BPF_STMT(BPF_RET | BPF_K, spans->action),
                                 onward = BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)following);
        buffer_append(program, spans->action == BY_ARGUMENTS ? &onward : &answer, sizeof(answer));
        return;
    }
    size_t lower = MIN(count / 2, MAX_SPANS_SKIPPED), upper = count - lower;
    const struct sock_filter test =
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, spans[lower].first, (uint8_t)(2 * lower - 1), 0);
    buffer_append(program, &test, sizeof(test));
    append_search(program, spans, lower, following + 2 * upper - 1);
    append_search(program, spans + lower, upper, following);
}

scmp_filter_ctx filter_create(uint32_t default_action)
{
    /* When an allocation fails, libseccomp can loop for ever or crash. So it starts only with ample room. */
    void *room = mmap(NULL, LIBRARY_ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    munmap(room, LIBRARY_ROOM);
    /*
     * Setting the API level stops libseccomp from probing the kernel: notification support is probed
     * elsewhere.
     */
    seccomp_api_set(5);
    return seccomp_init(default_action);
}

int filter_export(scmp_filter_ctx filter, struct buffer *program)
{
    /* A binary search over the call numbers, in place of a comparison with each. */
    seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    /* Otherwise every failure of the host's comes back as ECANCELED. */
    seccomp_attr_set(filter, SCMP_FLTATR_API_SYSRAWRC, 1);
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    int err = fd < 0 ? -errno : seccomp_export_bpf(filter, fd);
    if (!err && lseek(fd, 0, SEEK_SET))
        err = -errno;
    return err ? err : buffer_read_fd(program, fd);
}

int guest_filter_compile(const struct sentry_options *options, struct buffer *program)
{
    scmp_filter_ctx filter = filter_create(SCMP_ACT_ERRNO(EINVAL));
    if (!filter)
        return -ENOMEM;
    int err = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    for (int number = 0; !err && number < CALL_NUMBERS; number++)
        if (has_tests(syscall_policy(number)))
            err = add_rules(filter, options, number);
    struct span spans[CALL_NUMBERS + 1];
    append_start(program);
    append_answer(program, CALL_KILL_THREAD, SECCOMP_RET_KILL_THREAD);
    append_answer(program, CALL_KILL_PROCESS, SECCOMP_RET_KILL_PROCESS);
    append_search(program, spans, find_spans(options, spans), 0);
    if (!err)
        err = filter_export(filter, program);
    seccomp_release(filter);
    return err;
}

unsigned long filter_flags(bool notify)
{
    return notify ? SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV : 0;
}
