/* linux.seccomp, from its text to the action for a call. */
#include "sentry/kernel/seccomp/profile.h"

#include <linux/filter.h>
#include <sys/syscall.h>

#include "broker/setup.h"
#include "broker/spawn/guest_filter.h"
#include "runtime/container/seccomp_profile.h"
#include "sentry/arch/machine.h"
#include "sentry/kernel/seccomp/bpf.h"
#include "sentry/syscalls/dispatch.h"
#include "tests/unit/oci_fixture.h"

#define PROFILE(fallback, rules) \
    WITH_LINUX("'seccomp': {'defaultAction': 'SCMP_ACT_" fallback "', 'syscalls': [" rules "]}")
#define RULE(name, action, tests) \
    "{'names': ['" name "'], 'action': 'SCMP_ACT_" action "', 'args': [" tests "]},"
#define IF(index, op, value) "{'index': " #index ", 'op': 'SCMP_CMP_" #op "', 'value': " #value "}"
#define LAST "{'names': [], 'action': 'SCMP_ACT_ALLOW'}"

#define ALLOWED SECCOMP_RET_ALLOW
#define FAILS(code) (SECCOMP_RET_ERRNO | (code))
#define ACTION(name, ...) profile_action(&(struct call){SYS_##name, {__VA_ARGS__}, 0})

static void compile(const char *text, char *denied)
{
    struct error error = {0};
    seccomp_profile_compile(&fixture_accept(text)->seccomp, &(struct policy_list){&denied, denied != NULL},
                            &error);
    CHECK_STR(error.text, "");
}

TEST(without_a_profile_every_call_is_always_allowed)
{
    compile(WITH("'x': 0"), NULL);
    for (long number = 0; number < CALL_NUMBERS; number++)
        CHECK(profile_always_allows(number) && !(syscall_find(number) && syscall_policy(number)->watched));
    CHECK(!profile_always_allows(-1) && !profile_always_allows(CALL_NUMBERS));
}

TEST(each_operator_compares_all_64_bits)
{
    const uint64_t pivot = (UINT64_C(1) << 32) + 5, values[] = {6, pivot - 1, pivot, pivot + 1, pivot << 1};
    compile(PROFILE("ALLOW",
                    RULE("read", "TRAP", IF(5, NE, 4294967301)) RULE("write", "TRAP", IF(5, LT, 4294967301))
                        RULE("open", "TRAP", IF(5, LE, 4294967301))
                            RULE("close", "TRAP", IF(5, EQ, 4294967301))
                                RULE("stat", "TRAP", IF(5, GE, 4294967301))
                                    RULE("fstat", "TRAP", IF(5, GT, 4294967301)) LAST),
            NULL);
    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        uint64_t value = values[i];
        CHECK_EQ(ACTION(read, [5] = value) == SECCOMP_RET_TRAP, value != pivot);
        CHECK_EQ(ACTION(write, [5] = value) == SECCOMP_RET_TRAP, value < pivot);
        CHECK_EQ(ACTION(open, [5] = value) == SECCOMP_RET_TRAP, value <= pivot);
        CHECK_EQ(ACTION(close, [5] = value) == SECCOMP_RET_TRAP, value == pivot);
        CHECK_EQ(ACTION(stat, [5] = value) == SECCOMP_RET_TRAP, value >= pivot);
        CHECK_EQ(ACTION(fstat, [5] = value) == SECCOMP_RET_TRAP, value > pivot);
    }
    CHECK(!profile_always_allows(SYS_read) && profile_always_allows(SYS_lstat));
}

TEST(two_tests_of_one_argument_are_alternatives)
{
    compile(PROFILE("ALLOW", RULE("read", "ERRNO", IF(0, EQ, 1) "," IF(0, EQ, 2))
                                 RULE("write", "ERRNO", IF(0, EQ, 1) "," IF(1, EQ, 2)) LAST),
            NULL);
    CHECK(ACTION(read, 1) == FAILS(EPERM) && ACTION(read, 2) == FAILS(EPERM) && ACTION(read, 3) == ALLOWED);
    CHECK(ACTION(write, 1, 2) == FAILS(EPERM) && ACTION(write, 1, 1) == ALLOWED);
}

TEST(the_first_rule_without_tests_outranks_the_others)
{
    compile(PROFILE("KILL",
                    RULE("read", "TRAP", IF(0, EQ, 1)) RULE("read", "ALLOW", "") RULE("read", "ERRNO", "")
                        RULE("write", "ERRNO", "") RULE("write", "ALLOW", IF(0, EQ, 1)) LAST),
            NULL);
    CHECK(profile_always_allows(SYS_read));
    CHECK_EQ(ACTION(write, 1), FAILS(EPERM));
}

TEST(a_call_newer_than_all_that_an_allow_list_names_looks_missing)
{
    compile(PROFILE("ERRNO", RULE("openat", "ALLOW", "") RULE("socketcall", "ALLOW", "") LAST), NULL);
    CHECK_EQ(ACTION(read, 0), FAILS(EPERM));
    CHECK_EQ(ACTION(statx, 0), FAILS(ENOSYS));
    CHECK_EQ(syscall_policy(SYS_clone3)->error, ENOSYS);
}

TEST(no_errno_can_make_a_call_restart_for_ever)
{
    compile(PROFILE("ALLOW", "{'names': ['read'], 'action': 'SCMP_ACT_ERRNO', 'errnoRet': 513}"), NULL);
    CHECK_EQ(ACTION(read, 0), FAILS(EPERM));
}

static uint32_t filter_action(long number, uint32_t architecture)
{
    AUTO_BUFFER struct buffer program = BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter));
    CHECK_EQ(guest_filter_compile(&(struct sentry_options){.notify = true}, &program), 0);
    return bpf_run(&program, &(struct seccomp_data){.nr = (int)number, .arch = architecture});
}

TEST(a_restricted_host_call_stops_and_a_refused_one_can_never_be_continued)
{
    compile(PROFILE("ALLOW", RULE("futex", "ERRNO", IF(0, EQ, 1)) RULE("bpf", "LOG", "") RULE(
                                 "mount", "TRACE",
                                 "") "{'names': ['keyctl'], 'action': 'SCMP_ACT_ERRNO', 'errnoRet': 38}"),
            "syslog");
    const uint32_t reported = SECCOMP_RET_TRAP | FILTER_REFUSAL_MARK;
    CHECK_EQ(filter_action(SYS_futex, MACHINE_AUDIT_ARCH), SECCOMP_RET_TRACE);
    CHECK_EQ(filter_action(SYS_brk, MACHINE_AUDIT_ARCH), ALLOWED);
    CHECK_EQ(filter_action(SYS_bpf, MACHINE_AUDIT_ARCH), FAILS(EPERM));
    CHECK_EQ(filter_action(SYS_keyctl, MACHINE_AUDIT_ARCH), FAILS(ENOSYS));
    CHECK_EQ(filter_action(SYS_mount, MACHINE_AUDIT_ARCH), reported);
    CHECK_EQ(filter_action(SYS_syslog, MACHINE_AUDIT_ARCH), reported);
    CHECK_EQ(filter_action(SYS_syslog, AUDIT_ARCH_I386), FAILS(ENOSYS));
}

TEST(the_filter_gives_every_refused_call_its_own_errno_however_many_there_are)
{
    for (int number = 0; number < CALL_NUMBERS; number++)
        if (syscall_find(number))
            syscall_set_policy(number, &(struct call_policy){.class = CALL_REFUSED, .error = number + 1});
    for (int number = 0; number <= CALL_NUMBERS; number++)
        CHECK_EQ(filter_action(number, MACHINE_AUDIT_ARCH),
                 FAILS(syscall_find(number) ? number + 1 : ENOSYS));
}

static uint32_t run_before_allow(struct sock_filter first)
{
    struct sock_filter code[] = {first, BPF_STMT(BPF_RET | BPF_K, ALLOWED)};
    return bpf_run(&(struct buffer){.data = (char *)code, .size = sizeof(code)}, &(struct seccomp_data){0});
}

TEST(a_program_that_strays_kills)
{
    const uint32_t last_word = sizeof(struct seccomp_data) - sizeof(uint32_t);
    const struct sock_filter strays[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, last_word + 1),
        BPF_STMT(BPF_JMP | BPF_JA, UINT32_MAX),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
    };
    CHECK_EQ(run_before_allow((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, last_word)), ALLOWED);
    for (size_t i = 0; i < ARRAY_SIZE(strays); i++)
        CHECK_EQ(run_before_allow(strays[i]), SECCOMP_RET_KILL_THREAD);
    CHECK_EQ(bpf_run(&(struct buffer){0}, &(struct seccomp_data){0}), SECCOMP_RET_KILL_THREAD);
}
