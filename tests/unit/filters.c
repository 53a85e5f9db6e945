/* Runs the compiled BPF of the guests' and the sentry's filters, for every call number. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/seccomp.h"
#include "broker/confinement.h"
#include "broker/setup.h"
#include "broker/spawn/filter_assembler.h"
#include "broker/spawn/guest_filter.h"
#include "broker/spawn/sentry_filter.h"
#include "runtime/check/notify_probe.h"
#include "sentry/kernel/seccomp/bpf.h"
#include "sentry/platform/platform.h"
#include "sentry/stub/slot.h"
#include "sentry/syscalls/dispatch.h"
#include "tests/check.h"

#define NUMBERS_WALKED 2048
#define X32_BIT 0x40000000

#define ACTION(program, number, ...) \
    bpf_run(program, &(struct seccomp_data){(int)(number), AUDIT_ARCH_X86_64, 0, {__VA_ARGS__}})

static struct buffer guest_filter(bool notify, bool strict)
{
    struct buffer program = BUFFER_INIT(BPF_MAXINSNS * sizeof(struct sock_filter));
    CHECK_EQ(guest_filter_compile(&(struct sentry_options){.notify = notify, .strict = strict}, &program), 0);
    return program;
}

enum {
    REACHES_HOST = 1,
    INTERCEPTED = 2,
    FAILS = 4
};

/* What can become of a call, over arguments that include every constant that the filters compare with. */
static int outcomes(const struct buffer *program, int number)
{
    int seen = 0;
    for (const struct sock_filter *at = (const void *)program->data;
         (const char *)at < program->data + program->size; at++) {
        uint64_t value = at->k;
        for (int all = 0; all < 2; all++, value = 0) {
            uint32_t action = ACTION(program, number, value, value, value, value, value, value);
            seen |= action == SECCOMP_RET_ALLOW                                       ? REACHES_HOST
                    : action == SECCOMP_RET_USER_NOTIF || action == SECCOMP_RET_TRACE ? INTERCEPTED
                                                                                      : FAILS;
        }
        /* Without rules on its arguments, one try tells all. */
        if (!syscall_find(number) ||
            (syscall_policy(number)->class != CALL_HOST && !syscall_policy(number)->rules))
            break;
    }
    return seen;
}

/* The filter lets wait4 pass. It is checked only in a process that traces, all of whose calls stop. */
static bool is_unseen(int number)
{
    return number == SYS_wait4 || (syscall_policy(number) && syscall_policy(number)->class == CALL_HOST);
}

static void check_classes(bool notify, bool strict)
{
    AUTO_BUFFER struct buffer program = guest_filter(notify, strict);
    int host = strict ? INTERCEPTED : REACHES_HOST;
    for (int number = 0; number < NUMBERS_WALKED; number++) {
        const struct call_policy *policy = syscall_policy(number);
        CHECK_EQ(ACTION(&program, number | X32_BIT, 0), SECCOMP_RET_ERRNO | ENOSYS);
        CHECK_EQ(bpf_run(&program, &(struct seccomp_data){.nr = number, .arch = AUDIT_ARCH_I386}),
                 SECCOMP_RET_ERRNO | ENOSYS);
        if (!policy || policy->class == CALL_REFUSED) {
            CHECK_EQ(ACTION(&program, number, 0), SECCOMP_RET_ERRNO | (policy ? policy->error : ENOSYS));
            continue;
        }
        int want = is_unseen(number)                       ? host
                   : policy->class == CALL_HOST_OR_CHECKED ? host | INTERCEPTED
                                                           : INTERCEPTED;
        if ((outcomes(&program, number) & ~FAILS) != want)
            check_fail(__FILE__, __LINE__, "%s is not in its class", syscall_find(number)->name);
    }
}

TEST(every_call_number_is_in_its_class_on_both_platforms_and_under_strict)
{
    for (int mode = 0; mode < 4; mode++)
        check_classes(mode & 1, mode & 2);
}

TEST(at_most_52_calls_reach_the_host_and_32_of_them_always_unseen)
{
    int counts[CALL_MISSING + 1] = {0};
    for (int number = 0; number < NUMBERS_WALKED; number++)
        counts[syscall_policy(number) ? syscall_policy(number)->class : CALL_UNLISTED]++;
    int unseen = 0;
    for (int number = 0; number < NUMBERS_WALKED; number++)
        unseen += is_unseen(number);
    CHECK(unseen <= 32);
    CHECK(counts[CALL_HOST] + counts[CALL_CHECKED] + counts[CALL_HOST_OR_CHECKED] <= 52);
}

TEST(the_sentry_sees_only_new_actions_for_the_two_fault_signals)
{
    AUTO_BUFFER struct buffer program = guest_filter(true, false);
    for (int signal = 1; signal < NSIG; signal++) {
        bool is_fault = signal == SIGSEGV || signal == SIGBUS;
        CHECK_EQ(ACTION(&program, SYS_rt_sigaction, signal, 0), SECCOMP_RET_ALLOW);
        CHECK_EQ(ACTION(&program, SYS_rt_sigaction, signal | UINT64_C(1) << 32, PAGE_BYTES),
                 is_fault ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW);
    }
}

TEST(the_filter_judges_the_flags_of_host_calls)
{
    AUTO_BUFFER struct buffer program = guest_filter(true, false);
    const uint32_t invalid = SECCOMP_RET_ERRNO | EINVAL, forbidden = SECCOMP_RET_ERRNO | EPERM;
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, 0, MAP_PRIVATE | MAP_ANONYMOUS, INJECTED_MMAP_FD),
             SECCOMP_RET_ALLOW);
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, 0, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB), invalid);
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, 0, MAP_PRIVATE, GUEST_FD_INJECTED), SECCOMP_RET_USER_NOTIF);
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, 0, MAP_PRIVATE, INJECTED_MMAP_FD), SECCOMP_RET_TRACE);
    const int shared = MAP_SHARED | MAP_ANONYMOUS;
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, 0, shared, -1), SECCOMP_RET_USER_NOTIF);
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, 0, shared, INJECTED_MMAP_FD), SECCOMP_RET_TRACE);
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, 0, shared | MAP_HUGETLB, -1), invalid);
    CHECK_EQ(ACTION(&program, SYS_close_range, GUEST_FD_INJECTED), SECCOMP_RET_USER_NOTIF);
    CHECK_EQ(ACTION(&program, SYS_close_range, INJECTED_MMAP_FD), SECCOMP_RET_TRACE);
    CHECK_EQ(ACTION(&program, SYS_madvise, 0, 1, MADV_DONTNEED), SECCOMP_RET_ALLOW);
    CHECK_EQ(ACTION(&program, SYS_madvise, 0, 1, MADV_MERGEABLE), invalid);
    CHECK_EQ(ACTION(&program, SYS_futex, 0, FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME),
             SECCOMP_RET_ALLOW);
    CHECK_EQ(ACTION(&program, SYS_futex, 0, FUTEX_CMP_REQUEUE_PI), invalid);
    CHECK_EQ(ACTION(&program, SYS_clone, SIGCHLD), SECCOMP_RET_USER_NOTIF);
    CHECK_EQ(ACTION(&program, SYS_clone, SIGCHLD | CLONE_PIDFD), SECCOMP_RET_TRACE);
    CHECK_EQ(ACTION(&program, SYS_clone, SIGCHLD | CLONE_UNTRACED), SECCOMP_RET_TRACE);
    const int refused[] = {CLONE_NEWNS,   CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
                           CLONE_NEWUSER, CLONE_NEWPID,    CLONE_NEWNET};
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        CHECK_EQ(ACTION(&program, SYS_clone, SIGCHLD | refused[i]), forbidden);
}

TEST(no_sentry_can_let_through_a_user_namespace_or_a_socket_that_is_in_no_namespace)
{
    AUTO_BUFFER struct buffer program = guest_filter(true, false);
    const uint32_t unsupported = SECCOMP_RET_ERRNO | EAFNOSUPPORT;
    CHECK_EQ(ACTION(&program, SYS_unshare, CLONE_FS), SECCOMP_RET_USER_NOTIF);
    CHECK_EQ(ACTION(&program, SYS_unshare, CLONE_FS | CLONE_NEWUSER), SECCOMP_RET_ERRNO | EPERM);
    CHECK_EQ(ACTION(&program, SYS_socket, AF_INET6), SECCOMP_RET_USER_NOTIF);
    CHECK_EQ(ACTION(&program, SYS_socket, AF_VSOCK), unsupported);
    CHECK_EQ(ACTION(&program, SYS_socket, 1ULL << 32 | AF_VSOCK), unsupported);
    CHECK_EQ(ACTION(&program, SYS_socketpair, AF_TIPC), unsupported);
}

TEST(the_broker_can_start_no_program_and_change_no_namespace)
{
    AUTO_BUFFER struct buffer program = BUFFER_INIT(MIB);
    const uint32_t refused = SECCOMP_RET_ERRNO | EPERM;
    CHECK_EQ(confinement_compile(&program), 0);
    const int never[] = {SYS_execve,        SYS_execveat,    SYS_clone,        SYS_clone3,
                         SYS_fork,          SYS_mount,       SYS_open_tree,    SYS_chroot,
                         SYS_setns,         SYS_unshare,     SYS_ptrace,       SYS_process_vm_writev,
                         SYS_bpf,           SYS_init_module, SYS_finit_module, SYS_open_by_handle_at,
                         SYS_mprotect,      SYS_fchmodat,    SYS_mknodat,      SYS_io_uring_setup,
                         SYS_read | X32_BIT};
    for (size_t i = 0; i < ARRAY_SIZE(never); i++)
        CHECK_EQ(ACTION(&program, never[i], 0), refused);
    CHECK_EQ(bpf_run(&program, &(struct seccomp_data){.nr = SYS_read, .arch = AUDIT_ARCH_I386}), refused);
    CHECK_EQ(ACTION(&program, SYS_ppoll, 0), SECCOMP_RET_ALLOW);
    CHECK_EQ(ACTION(&program, SYS_exit_group, 0), SECCOMP_RET_ALLOW);
    CHECK_EQ(ACTION(&program, SYS_socket, AF_PACKET), SECCOMP_RET_ALLOW);
    CHECK_EQ(ACTION(&program, SYS_socket, AF_VSOCK), refused);
    CHECK_EQ(ACTION(&program, SYS_ioctl, 0, TIOCSTI), refused);
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, PROT_READ), SECCOMP_RET_ALLOW);
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, PROT_READ | PROT_EXEC), refused);
}

TEST(the_sentry_may_make_at_most_80_calls_and_none_that_reaches_out)
{
    AUTO_BUFFER struct buffer program = BUFFER_INIT(MIB);
    CHECK_EQ(sentry_filter_compile(&program), 0);
    const struct sock_filter *first = (const void *)program.data,
                             *end = first + program.size / sizeof(*first);
    bool allowed[CALL_NUMBERS] = {0};
    int count = 0;
    for (int number = 0; number < CALL_NUMBERS; number++) {
        for (const struct sock_filter *at = first; at < end && !allowed[number]; at++)
            allowed[number] = ACTION(&program, number, at->k, at->k, at->k) == SECCOMP_RET_ALLOW;
        count += allowed[number];
    }
    CHECK(allowed[SYS_ptrace] && allowed[SYS_ioctl] && allowed[SYS_mmap]);
    CHECK(count <= 80);
    const int never[] = {SYS_socket, SYS_connect, SYS_bind,  SYS_listen, SYS_execve, SYS_execveat,
                         SYS_clone,  SYS_clone3,  SYS_mount, SYS_chroot, SYS_setns,  SYS_open_by_handle_at};
    for (size_t i = 0; i < ARRAY_SIZE(never); i++)
        CHECK(!allowed[never[i]]);
    CHECK_EQ(ACTION(&program, SYS_ptrace, PTRACE_SETOPTIONS), SECCOMP_RET_KILL_PROCESS);
    CHECK_EQ(ACTION(&program, SYS_sendmsg, 0, 0, MSG_FASTOPEN), SECCOMP_RET_KILL_PROCESS);
    CHECK_EQ(ACTION(&program, SYS_setsockopt, 0, SOL_SOCKET, SO_KEEPALIVE), SECCOMP_RET_ALLOW);
    CHECK_EQ(ACTION(&program, SYS_setsockopt, 0, SOL_SOCKET, SO_LINGER), SECCOMP_RET_KILL_PROCESS);
    CHECK_EQ(ACTION(&program, SYS_ioctl, 0, TIOCSTI), SECCOMP_RET_KILL_PROCESS);
    CHECK_EQ(ACTION(&program, SYS_mmap, 0, 1, PROT_READ | PROT_EXEC), SECCOMP_RET_KILL_PROCESS);
}

TEST(the_trial_sees_results_lost_when_a_signal_may_interrupt_a_received_call)
{
    /* A filter that is already on this process may have the one listener that there can be. */
    if (prctl(PR_GET_SECCOMP) && probe_notify_support(false, false) == NOTIFY_UNAVAILABLE)
        SKIP("this host has no seccomp notification to try");
    enum notify_support support = probe_notify_support(false, true);
    if (support == NOTIFY_UNDECIDED)
        SKIP("this host is too busy, or its RCU too quick, for the race to be set up");
    CHECK_EQ(support, NOTIFY_LOSES_RESULTS);
}

TEST(a_slot_lets_through_no_call_that_the_filter_would_keep_from_the_sentry)
{
    for (long number = 0; number < CALL_NUMBERS; number++) {
        const struct call_policy *policy = syscall_policy(number);
        if (!policy || !policy->shape.windows[0].use)
            continue;
        CHECK_EQ(policy->class, CALL_SENTRY);
        CHECK(number < SLOT_CALL_NUMBERS);
        const struct slot_window *first = policy->shape.windows;
        for (const struct filter_rule *rule = policy->rules; rule && rule->verdict; rule++)
            CHECK(first->use == SLOT_ABSENT && rule->tests[0].arg == first->pointer);
    }
}

static bool holds(struct scmp_arg_cmp test, uint64_t value)
{
    const bool results[] = {
        [SCMP_CMP_NE] = value != test.datum_a,
        [SCMP_CMP_LT] =
            value<test.datum_a, [SCMP_CMP_LE] = value <= test.datum_a, [SCMP_CMP_EQ] = value == test.datum_a,
                  [SCMP_CMP_GE] = value >= test.datum_a, [SCMP_CMP_GT] = value>
                test.datum_a,
        [SCMP_CMP_MASKED_EQ] = (value & test.datum_a) == (test.datum_b & test.datum_a),
    };
    return results[test.op];
}

TEST(an_assembled_filter_compares_all_64_bits)
{
    static const uint64_t values[] = {
        0, 4, 5, 6, UINT32_MAX, 0x400000006, 0x500000004, 0x500000005, 0x500000006, 0x600000004, UINT64_MAX};
    for (enum scmp_compare op = SCMP_CMP_NE; op <= SCMP_CMP_MASKED_EQ; op++)
        for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
            AUTO_BUFFER struct buffer entries = BUFFER_INIT(MIB), program = BUFFER_INIT(MIB);
            const struct filter_entry entry = {
                7, 1, {{1, op, values[i], 0x500000005}, {0, SCMP_CMP_EQ, 9, 0}}};
            buffer_append(&entries, &entry, sizeof(entry));
            CHECK_EQ(filter_assemble(&entries, (struct filter_defaults){2, 3}, &program), 0);
            for (size_t j = 0; j < ARRAY_SIZE(values); j++) {
                CHECK_EQ(ACTION(&program, 7, 9, values[j]), holds(entry.tests[0], values[j]) ? 1 : 3);
                CHECK_EQ(ACTION(&program, 7, 8, values[j]), 3);
                CHECK_EQ(ACTION(&program, 6, 9, values[j]), 2);
                CHECK_EQ(ACTION(&program, 8, 9, values[j]), 2);
            }
        }
}
