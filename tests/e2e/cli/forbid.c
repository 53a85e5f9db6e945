/* forbid FEATURE COMMAND...: runs COMMAND as on a host that lacks FEATURE. */
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct rule {
    const char *feature, *call;
    int error;
    unsigned long flag; /* the call fails only with this bit in its first argument; 0 for always */
} rules[] = {
    {"ptrace", "ptrace", EPERM, 0},
    {"user-namespaces", "unshare", EPERM, CLONE_NEWUSER},
    {"user-namespaces", "clone", EPERM, CLONE_NEWUSER},
    {"user-namespaces", "clone3", ENOSYS, 0},
    {"capabilities", "unshare", EPERM, CLONE_NEWNS}, /* as Ubuntu's AppArmor does in a user namespace */
    {"mounts", "mount", EACCES, 0},
    {"new-kernel", "open_tree", ENOSYS, 0},
    {"new-kernel", "openat2", ENOSYS, 0},
    {"new-kernel", "mount_setattr", ENOSYS, 0},
};

static bool forbid(const char *feature)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    for (const struct rule *rule = rules; rule < rules + sizeof(rules) / sizeof(*rules); rule++)
        if (!strcmp(rule->feature, feature) &&
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(rule->error), seccomp_syscall_resolve_name(rule->call), 1,
                             SCMP_A0(SCMP_CMP_MASKED_EQ, rule->flag, rule->flag)))
            return false;
    return !seccomp_load(filter);
}

int main(int argc, char **argv)
{
    if (argc > 2 && forbid(argv[1]))
        execvp(argv[2], argv + 2);
    perror("forbid");
    return 1;
}
