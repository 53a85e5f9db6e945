#include "protocol/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "protocol/guest_process.h"
#include "protocol/mmap_flags.h"

/* clang-format off */
#define MASKED(index, mask, value) {index, SCMP_CMP_MASKED_EQ, mask, value}
/* The kernel looks only at the lower half of an int. */
#define INT_IS(index, value) MASKED(index, UINT32_MAX, value)
#define ONLY_BITS(index, bits) MASKED(index, ~(uint64_t)(bits), 0)
#define ALLOW(...) {VERDICT_HOST, {__VA_ARGS__}}
#define END {VERDICT_NONE, {{0}}}

#define RULES(list) .policy.rules = (list)
#define STOPS RULES(always_stop)
#define STOPS_IF_SET(index) RULES(((const struct filter_rule[]){ \
    {VERDICT_INTERCEPT, {{index, SCMP_CMP_EQ, 0, 0}}}, {VERDICT_STOP, {{index, SCMP_CMP_NE, 0, 0}}}, END}))

static const struct filter_rule always_stop[] = {{VERDICT_STOP, {{0}}}, END};
static const struct filter_rule always_host[] = {{VERDICT_HOST, {{0}}}, END};

/* Shared anonymous memory goes by the sentry, which may have to count it. */
#define ANONYMOUS(sharing) MASKED(3, (UINT32_MAX & ~MMAP_FLAGS) | MAP_SHARED, MAP_ANONYMOUS | (sharing))
#define NAMES_INJECTED_FD(index, comparison) {index, comparison, INJECTED_MMAP_FD, 0}

static const struct filter_rule mmap_rules[] = {
    ALLOW(ANONYMOUS(0)),
    {VERDICT_INTERCEPT, {ANONYMOUS(MAP_SHARED), NAMES_INJECTED_FD(4, SCMP_CMP_NE)}},
    {VERDICT_STOP, {ANONYMOUS(MAP_SHARED), NAMES_INJECTED_FD(4, SCMP_CMP_EQ)}},
    {VERDICT_INTERCEPT, {MASKED(3, MAP_ANONYMOUS, 0), NAMES_INJECTED_FD(4, SCMP_CMP_NE)}},
    {VERDICT_STOP, {MASKED(3, MAP_ANONYMOUS, 0), NAMES_INJECTED_FD(4, SCMP_CMP_EQ)}},
    END,
};

/* The sentry injects this call to close an injected descriptor, and an injected call must not notify. */
static const struct filter_rule close_range_rules[] = {
    {VERDICT_INTERCEPT, {NAMES_INJECTED_FD(0, SCMP_CMP_NE)}}, {VERDICT_STOP, {NAMES_INJECTED_FD(0, SCMP_CMP_EQ)}}, END,
};

static const struct filter_rule mprotect_rules[] = {
    ALLOW(ONLY_BITS(2, PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN)),
    END,
};

/* The fast path has to know if SIGBUS (0111) or SIGSEGV (1011) is ignored. The masks pass all other signals. */
static const struct filter_rule sigaction_rules[] = {
    {VERDICT_INTERCEPT, {INT_IS(0, SIGBUS), {1, SCMP_CMP_NE, 0, 0}}},
    {VERDICT_INTERCEPT, {INT_IS(0, SIGSEGV), {1, SCMP_CMP_NE, 0, 0}}},
    ALLOW({1, SCMP_CMP_EQ, 0, 0}),
    ALLOW(MASKED(0, 0x1, 0)), ALLOW(MASKED(0, 0x2, 0)), ALLOW(MASKED(0, 0xc, 0)), ALLOW(MASKED(0, 0xc, 0xc)),
    ALLOW(MASKED(0, 0x10, 0x10)), ALLOW(MASKED(0, 0x20, 0x20)),
    END,
};

static const struct filter_rule mremap_rules[] = {ALLOW(ONLY_BITS(3, MREMAP_MAYMOVE | MREMAP_FIXED)), END};

/*
 * Leaves out the advice that merges pages between processes, injects memory errors or forces pages in or out.
 */
static const struct filter_rule madvise_rules[] = {
    ALLOW(INT_IS(2, MADV_NORMAL)), ALLOW(INT_IS(2, MADV_RANDOM)), ALLOW(INT_IS(2, MADV_SEQUENTIAL)),
    ALLOW(INT_IS(2, MADV_WILLNEED)), ALLOW(INT_IS(2, MADV_DONTNEED)), ALLOW(INT_IS(2, MADV_FREE)),
    ALLOW(INT_IS(2, MADV_REMOVE)), ALLOW(INT_IS(2, MADV_DONTFORK)), ALLOW(INT_IS(2, MADV_DOFORK)),
    ALLOW(INT_IS(2, MADV_HUGEPAGE)), ALLOW(INT_IS(2, MADV_NOHUGEPAGE)), ALLOW(INT_IS(2, MADV_DONTDUMP)),
    ALLOW(INT_IS(2, MADV_DODUMP)), ALLOW(INT_IS(2, MADV_WIPEONFORK)), ALLOW(INT_IS(2, MADV_KEEPONFORK)),
    END,
};

#define FUTEX_IS(command) ALLOW(MASKED(1, (uint32_t)FUTEX_CMD_MASK, command))

/*
 * Leaves out the requeueing of priority-inheritance futexes, which no C library needs and which has a record
 * of bugs.
 */
static const struct filter_rule futex_rules[] = {
    FUTEX_IS(FUTEX_WAIT), FUTEX_IS(FUTEX_WAKE), FUTEX_IS(FUTEX_REQUEUE), FUTEX_IS(FUTEX_CMP_REQUEUE),
    FUTEX_IS(FUTEX_WAKE_OP), FUTEX_IS(FUTEX_WAIT_BITSET), FUTEX_IS(FUTEX_WAKE_BITSET), FUTEX_IS(FUTEX_LOCK_PI),
    FUTEX_IS(FUTEX_LOCK_PI2), FUTEX_IS(FUTEX_TRYLOCK_PI), FUTEX_IS(FUTEX_UNLOCK_PI),
    END,
};

#define ALLOW_OPERATION(operation) ALLOW(INT_IS(0, operation))
static const struct filter_rule arch_prctl_rules[] = {
    CPU_ARCH_PRCTL_OPERATIONS(ALLOW_OPERATION),
    END,
};

#define FORBIDDEN_CLONES (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | \
                          CLONE_NEWPID | CLONE_NEWNET)
#define STOP_CLONE(flag) {VERDICT_STOP, {MASKED(0, FORBIDDEN_CLONES | (flag), flag)}}
#define FORBID_CLONE(flag) {VERDICT_FORBID, {MASKED(0, flag, flag)}}

static const struct filter_rule clone_rules[] = {
    {VERDICT_INTERCEPT, {MASKED(0, FORBIDDEN_CLONES | CLONE_PARENT | CLONE_PIDFD | CLONE_DETACHED | CLONE_UNTRACED, 0)}},
    /* The spawner is kept at the first of these stops. See sys_clone() for the others. */
    STOP_CLONE(CLONE_PARENT), STOP_CLONE(CLONE_PIDFD), STOP_CLONE(CLONE_DETACHED), STOP_CLONE(CLONE_UNTRACED),
    FORBID_CLONE(CLONE_NEWNS), FORBID_CLONE(CLONE_NEWCGROUP), FORBID_CLONE(CLONE_NEWUTS),
    FORBID_CLONE(CLONE_NEWIPC), FORBID_CLONE(CLONE_NEWUSER), FORBID_CLONE(CLONE_NEWPID),
    FORBID_CLONE(CLONE_NEWNET),
    END,
};

#define UNSHARE_FLAGS ((FORBIDDEN_CLONES & ~CLONE_UNTRACED) | CLONE_NEWTIME | CLONE_THREAD | CLONE_FS | \
                       CLONE_SIGHAND | CLONE_VM | CLONE_FILES | CLONE_SYSVSEM)

/* Only in a user namespace of its making would a guest have the right to make the others. */
static const struct filter_rule unshare_rules[] = {
    {VERDICT_INTERCEPT, {MASKED(0, CLONE_NEWUSER, 0)}},
    {VERDICT_FORBID, {MASKED(0, CLONE_NEWUSER | ~(uint64_t)UNSHARE_FLAGS, CLONE_NEWUSER)}},
    END,
};

/* An empty network namespace does not hold the later families, such as vsock, if a broken sentry lets one through. */
static const struct filter_rule family_rules[] = {
    {VERDICT_INTERCEPT, {{0, SCMP_CMP_LE, AF_PACKET, 0}}},
    {VERDICT_NO_FAMILY, {{0, SCMP_CMP_GT, AF_PACKET, 0}}},
    END,
};

static const struct filter_rule prctl_rules[] = {
    {VERDICT_STOP, {{0, SCMP_CMP_EQ, PR_SET_CHILD_SUBREAPER, 0}}},
    {VERDICT_INTERCEPT, {{0, SCMP_CMP_NE, PR_SET_CHILD_SUBREAPER, 0}}},
    END,
};

#define FAST(...) .policy.shape = {{__VA_ARGS__}}
#define KEEPS_CACHE .keeps_cache = true
#define VALUES {SLOT_VALUES, 0, 0, 0, 0}
#define ABSENT(index) {SLOT_ABSENT, index, 0, 0, 0}
#define STRING(index) {SLOT_STRING, index, SLOT_NO_COUNT, 0, 0}
#define LOOKUP(index, arguments) {SLOT_STRING, index, SLOT_NO_COUNT, 0, arguments}
#define ONE(use, index, type) {SLOT_##use, index, SLOT_NO_COUNT, sizeof(type), 0}
/* As many as the next argument says. */
#define SOME(use, index, type) {SLOT_##use, index, (index) + 1, sizeof(type), 0}

#define ROW(call, kind, ...) [SYS_##call] = {.name = #call, .policy.class = kind, __VA_ARGS__},
#define SENTRY(call, ...) ROW(call, CALL_SENTRY, .arguments = __VA_ARGS__)
#define CHECKED(call, ...) ROW(call, CALL_CHECKED, .arguments = __VA_ARGS__)
#define HOST_OR_CHECKED(call, ...) ROW(call, CALL_HOST_OR_CHECKED, .arguments = __VA_ARGS__)
#define HOST(call, ...) ROW(call, CALL_HOST, .arguments = __VA_ARGS__)
#define REFUSED(call, code) ROW(call, CALL_REFUSED, .policy.error = (code))
#define MISSING(call) ROW(call, CALL_MISSING, .arguments = "xxxxxx")
/* clang-format on */

static struct syscall table[CALL_NUMBERS] = {
#include "protocol/calls.def"
};

const struct syscall *syscall_find(long number)
{
    return number >= 0 && number < CALL_NUMBERS && table[number].name ? &table[number] : NULL;
}

const struct call_policy *syscall_policy(long number)
{
    return syscall_find(number) ? &table[number].policy : NULL;
}

long syscall_number(const char *name)
{
    for (long number = 0; number < CALL_NUMBERS; number++)
        if (table[number].name && !strcmp(table[number].name, name))
            return number;
    return -1;
}

void syscall_set_policy(long number, const struct call_policy *policy)
{
    table[number].policy = *policy;
}

bool syscall_may_notify(long number)
{
    const struct call_policy *policy = syscall_policy(number);
    if (!policy)
        return false;
    for (const struct filter_rule *rule = policy->rules; rule && rule->verdict; rule++)
        if (rule->verdict == VERDICT_INTERCEPT)
            return true;
    return !policy->rules && policy->class != CALL_HOST;
}
