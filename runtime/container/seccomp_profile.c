/*
 * An engine's profile names hundreds of calls and tests the arguments of two or three. Only those go through
 * libseccomp, which is slow; the others' actions are looked up by number.
 */
#include "runtime/container/seccomp_profile.h"

#include <errno.h>
#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "protocol/calls.h"
#include "protocol/profile.h"

/* Linux's own codes for an interrupted call. The platform would restart a call that ended with one. */
#define FIRST_RESTART_CODE 512
#define LAST_RESTART_CODE 516
#define LIBRARY_ROOM (8 * MIB)

struct compiler {
    const struct oci_seccomp *seccomp;
    bool settled[CALL_NUMBERS]; /* by a rule without tests: the first such outranks all others */
    bool tested[CALL_NUMBERS];
    long highest_named;
    scmp_filter_ctx filter;
};

/*
 * Negative for another processor's call, or an unknown one. The table may know of newer ones than libseccomp.
 */
static long find_number(const char *name)
{
    int number = seccomp_syscall_resolve_name(name);
    return number == __NR_SCMP_ERROR ? syscall_number(name) : number;
}

static bool is_in_range(long number)
{
    return number >= 0 && number < CALL_NUMBERS;
}

static uint32_t usable_action(uint32_t action)
{
    bool restarts = action >= (SECCOMP_RET_ERRNO | FIRST_RESTART_CODE) &&
                    action <= (SECCOMP_RET_ERRNO | LAST_RESTART_CODE);
    return restarts ? SECCOMP_RET_ERRNO | EPERM : action;
}

/* libseccomp takes no rule whose action is the default one, so under runc such a rule has no effect. */
static bool has_effect(const struct compiler *compiler, const struct oci_seccomp_rule *rule)
{
    return usable_action(rule->action) != usable_action(compiler->seccomp->default_action);
}

static void note_rule(struct compiler *compiler, const struct oci_seccomp_rule *rule)
{
    for (char **name = rule->names.items; *name; name++) {
        long number = find_number(*name);
        if (!is_in_range(number))
            continue;
        compiler->highest_named = MAX(compiler->highest_named, number);
        if (compiler->settled[number] || !has_effect(compiler, rule))
            continue;
        compiler->settled[number] = !rule->test_count;
        compiler->tested[number] = rule->test_count;
        profile.calls[number].action = rule->test_count ? PROFILE_CONDITIONAL : usable_action(rule->action);
    }
}

static struct scmp_arg_cmp convert_test(const struct oci_seccomp_test *test)
{
    static const enum scmp_compare comparisons[] = {
        [OCI_SECCOMP_NOT_EQUAL] = SCMP_CMP_NE,
        [OCI_SECCOMP_LESS] = SCMP_CMP_LT,
        [OCI_SECCOMP_AT_MOST] = SCMP_CMP_LE,
        [OCI_SECCOMP_EQUAL] = SCMP_CMP_EQ,
        [OCI_SECCOMP_AT_LEAST] = SCMP_CMP_GE,
        [OCI_SECCOMP_GREATER] = SCMP_CMP_GT,
        [OCI_SECCOMP_MASKED_EQUAL] = SCMP_CMP_MASKED_EQ,
    };
    return (struct scmp_arg_cmp){test->index, comparisons[test->comparison], test->value, test->value_two};
}

static bool tests_an_argument_twice(const struct oci_seccomp_rule *rule)
{
    bool seen[OCI_SECCOMP_ARGUMENTS] = {0};
    for (size_t i = 0; i < rule->test_count; i++) {
        if (seen[rule->tests[i].index])
            return true;
        seen[rule->tests[i].index] = true;
    }
    return false;
}

/* All tests must hold. But as under runc, where an argument has two, any one test is enough. */
static int add_tests(scmp_filter_ctx filter, const struct oci_seccomp_rule *rule, int number)
{
    size_t together = tests_an_argument_twice(rule) ? 1 : rule->test_count;
    int err = 0;
    for (size_t first = 0; !err && first < rule->test_count; first += together) {
        struct scmp_arg_cmp tests[OCI_SECCOMP_ARGUMENTS];
        for (size_t i = 0; i < together; i++)
            tests[i] = convert_test(&rule->tests[first + i]);
        err = seccomp_rule_add_array(filter, usable_action(rule->action), number, (unsigned)together, tests);
    }
    return err;
}

static int add_rule(struct compiler *compiler, const struct oci_seccomp_rule *rule, struct error *error)
{
    for (char **name = rule->names.items; *name; name++) {
        long number = find_number(*name);
        int err = is_in_range(number) && compiler->tested[number]
                      ? add_tests(compiler->filter, rule, (int)number)
                      : 0;
        if (err)
            return error_field_set(
                error, -err, ERROR_FIELD("linux.seccomp.syscalls[%td]", rule - compiler->seccomp->rules),
                "libseccomp refuses the rule for %s%s", *name,
                err == -EEXIST ? ": another has the same tests and a different action" : "");
    }
    return 0;
}

/* In place of seccomp_init. NULL if memory is short. */
static scmp_filter_ctx filter_create(uint32_t default_action)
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

/* Appends a finished filter as BPF. Returns 0 or -errno. */
static int filter_export(scmp_filter_ctx filter, struct buffer *program)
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

static int compile_tests(struct compiler *compiler, struct error *error)
{
    const struct oci_seccomp *seccomp = compiler->seccomp;
    compiler->filter = filter_create(usable_action(seccomp->default_action));
    if (!compiler->filter)
        return error_field_system(error, ENOMEM, "linux.seccomp", NULL);
    int err = 0;
    for (size_t i = 0; !err && i < seccomp->rule_count; i++)
        if (seccomp->rules[i].test_count && has_effect(compiler, &seccomp->rules[i]))
            err = add_rule(compiler, &seccomp->rules[i], error);
    profile.program = BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter));
    if (!err && (err = filter_export(compiler->filter, &profile.program)))
        error_field_system(error, -err, "linux.seccomp", "cannot compile the profile");
    seccomp_release(compiler->filter);
    return err;
}

/*
 * As under runc, a call that is newer than all that a profile names looks missing, so that programs fall
 * back.
 */
static uint32_t action_without_rule(const struct compiler *compiler, long number)
{
    uint32_t action = usable_action(compiler->seccomp->default_action);
    bool lenient = action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG || action == SECCOMP_RET_TRACE;
    bool newer = compiler->highest_named >= 0 && number > compiler->highest_named;
    return newer && !lenient ? SECCOMP_RET_ERRNO | ENOSYS : action;
}

static int compile_seccomp(const struct oci_seccomp *seccomp, struct error *error)
{
    struct compiler compiler = {.seccomp = seccomp, .highest_named = -1};
    profile.has_filter = true;
    profile.logs_refusals = seccomp->logs_refusals;
    for (size_t i = 0; i < seccomp->rule_count; i++)
        note_rule(&compiler, &seccomp->rules[i]);

    bool any_tested = false;
    for (long number = 0; number < CALL_NUMBERS; number++) {
        struct profile_entry *entry = &profile.calls[number];
        if (!compiler.settled[number] && !compiler.tested[number])
            entry->action = action_without_rule(&compiler, number);
        /*
         * restart_syscall resumes a call that was already allowed, and tracing makes it more common than on
         * Linux.
         */
        entry->restricted = entry->action != SECCOMP_RET_ALLOW && number != SYS_restart_syscall;
        any_tested |= compiler.tested[number];
    }
    return any_tested ? compile_tests(&compiler, error) : 0;
}

static int deny(const char *name, struct error *error)
{
    long number = syscall_number(name);
    if (number < 0)
        return error_set(error, EINVAL, "--deny-syscall: unknown system call \"%.80s\"", name);
    struct profile_entry *entry = &profile.calls[number];
    *entry = (struct profile_entry){true, true, entry->restricted ? entry->action : SECCOMP_RET_ALLOW};
    return 0;
}

int seccomp_profile_compile(const struct oci_seccomp *seccomp, const struct policy_list *denied,
                            struct error *error)
{
    int err = seccomp->given ? compile_seccomp(seccomp, error) : 0;
    for (size_t i = 0; !err && i < denied->count; i++)
        err = deny(denied->items[i], error);
    if (!err)
        profile_adapt_calls();
    return err;
}
