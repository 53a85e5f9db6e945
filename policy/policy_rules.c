#include "policy/policy_rules.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "policy/egress.h"
#include "policy/http_rule.h"
#include "policy/path_glob.h"
#include "policy/published_port.h"
#include "protocol/calls.h"
#include "protocol/program_place.h"

#define MAX_PIDS (4 * MIB)
#define MAX_MILLICPUS UINT64_C(8192000)

static int check_guest_path(const char *path, struct error *error)
{
    if (path[0] != '/')
        return error_set(error, EINVAL, "expected an absolute path in the sandbox, found \"%.80s\"", path);
    return 0;
}

static int check_program(const char *rule, struct error *error)
{
    const char *place = program_place_of(rule);
    return check_guest_path(place ?: rule, error) ?: place ? path_glob_check(place, error) : 0;
}

static int check_user(const char *user, struct error *error)
{
    const char *group = strchr(user, ':');
    if (group == user || (group && (!group[1] || strchr(group + 1, ':'))) || strpbrk(user, "\n /"))
        return error_set(error, EINVAL, "expected USER or USER:GROUP, as names or numbers, found \"%.80s\"",
                         user);
    return 0;
}

static int check_syscall(const char *name, struct error *error)
{
    if (syscall_number(name) >= 0)
        return 0;
    return error_set(error, EINVAL, "unknown system call \"%.80s\" (docs/syscalls.md lists them)", name);
}

#define FIELD(member) .field = offsetof(struct policy, member)
#define OWNER (POLICY_FOR_JOB | POLICY_FOR_BUNDLE)
#define ANYONE (OWNER | POLICY_ANNOTATION)
#define MOUNT(kind, help) "SRC[:DEST]", policy_add_mount, FIELD(mounts), OWNER, help, .mount = kind
#define CEILING(member, kind, low, high, help) \
    policy_set_ceiling, FIELD(ceilings.member), ANYONE, help, .quantity = kind, .minimum = low, \
                                                              .maximum = high
#define DURATION(member, help) "TIME", CEILING(member, QUANTITY_DURATION, MILLISECOND, QUANTITY_MAX, help)
#define SIZE(member, low, help) "SIZE", CEILING(member, QUANTITY_SIZE, low, QUANTITY_MAX, help)
#define OUTPUT(member, help) "FILE", policy_set_output, FIELD(member), OWNER, help

/* Only a rule that takes something away, and names no host path, may be for ANYONE. */
const struct policy_rule policy_rules[] = {
    {"rootfs", "DIR", policy_set_root, FIELD(rootfs), POLICY_FOR_JOB,
     "use this root instead of the host's programs; it is not changed", .heading = "Files"},
    {"image", "PATH", policy_set_path, FIELD(image), POLICY_FOR_JOB,
     "use this OCI layout or saved image, with its ENV, USER and WORKDIR"},
    {"from", "NAME", policy_set_text, FIELD(from), POLICY_FOR_JOB,
     "start with the files of this snapshot (see csbx snapshot)"},
    {"ro", MOUNT(POLICY_READ_ONLY, "show a file or folder, read-only")},
    {"rw", MOUNT(POLICY_READ_WRITE, "show it, and let the job change it on the host")},
    {"cow", MOUNT(POLICY_COPY_ON_WRITE, "show it, and keep the job's writes in the sandbox")},
    {"tools", "", policy_set_switch, FIELD(tools), POLICY_FOR_JOB,
     "show the toolchains on your PATH, without their credentials"},
    {"deny-path", "GLOB", policy_add_text, FIELD(denied_paths), ANYONE, "refuse access to these paths",
     .check = path_glob_check},
    {"hide", "GLOB", policy_add_text, FIELD(hidden_paths), ANYONE, "make these paths seem not to exist",
     .check = path_glob_check},
    {"scratch", "DIR", policy_set_directory, FIELD(scratch), OWNER,
     "keep the job's files in this folder while it runs"},
    {"workdir", "DIR", policy_set_path, FIELD(workdir), OWNER, "start in this folder of the sandbox"},
    {"env", "NAME[=VALUE]", policy_add_variable, FIELD(environment), OWNER,
     "set a variable, or pass on the host's"},
    {"env-file", "FILE", policy_add_input, FIELD(environment_files), OWNER,
     "set the variables that this file has as NAME=VALUE lines"},
    {"user", "USER[:GROUP]", policy_set_text, FIELD(user), POLICY_FOR_JOB,
     "run as this user of the sandbox, by name or number", .check = check_user},

    {"timeout", DURATION(timeout, "stop the job after this long, with status 124"), .heading = "Ceilings"},
    {"kill-after", "TIME", policy_set_delay, FIELD(ceilings.kill_after), OWNER,
     "at the timeout send SIGTERM, and SIGKILL this much later"},
    {"idle-timeout", "TIME", policy_set_ceiling, FIELD(ceilings.idle_timeout), POLICY_FOR_JOB,
     "for csbx up: end the sandbox once nobody has used it for this long", .quantity = QUANTITY_DURATION,
     .minimum = MILLISECOND, .maximum = QUANTITY_MAX},
    {"cpu-time", DURATION(cpu_time, "stop it once it has computed for this long")},
    {"cpus", "NUMBER",
     CEILING(millicpus, QUANTITY_THOUSANDTHS, 10, MAX_MILLICPUS, "slow it to this many processors")},
    {"memory", SIZE(memory, 4 * MIB, "stop it beyond this much memory, with status 137")},
    {"pids", "COUNT", CEILING(pids, QUANTITY_COUNT, 1, MAX_PIDS, "processes and threads at a time")},
    {"disk", SIZE(disk, 4 * KIB, "what it may write; then writes fail with ENOSPC")},
    {"max-output", SIZE(output, 1, "stop it beyond this much on standard output and error")},
    {"truncate-output", "SIZE", policy_set_ceiling, FIELD(ceilings.truncate_output), OWNER,
     "beyond this much output keep the head and the tail, and let it finish", .quantity = QUANTITY_SIZE,
     .minimum = 1, .maximum = QUANTITY_MAX},

    {"allow-net", "RULE", policy_add_allowance, FIELD(network), ANYONE,
     "allow HOST, *.DOMAIN, an address or a CIDR, each with :PORT or not", .heading = "Network",
     .check = egress_rule_check},
    {"allow-http", "RULE", policy_add_allowance, FIELD(network), ANYONE,
     "allow a host for some requests alone: 'METHODS HOST[:PORT]/GLOB'", .check = http_rule_check,
     .separators = ";\r\n"},
    {"secret", "NAME@HOST", policy_add_secret, FIELD(secrets), OWNER,
     "send your variable NAME to HOST[:PORT] over HTTPS; the job gets a stand-in"},
    {"publish", "HOSTPORT:PORT", policy_add_text, FIELD(published), POLICY_FOR_JOB,
     "lead a port of 127.0.0.1, or of an ADDRESS: put before it, to the job's",
     .check = published_port_check},
    {"proxy", "URL", policy_set_proxy, FIELD(proxy), OWNER,
     "connect through an http:// or socks5:// proxy; env takes https_proxy and no_proxy"},
    {"net-rate", SIZE(net_rate, 1, "bytes a second")},
    {"net-quota", SIZE(net_quota, 1, "bytes in all")},
    {"net-connections", "COUNT",
     CEILING(net_connections, QUANTITY_COUNT, 1, INT_MAX, "new connections a second")},

    {"allow-exec", "PATH", policy_add_allowance, FIELD(programs), ANYONE,
     "run only these programs, or with at:GLOB any file there; others get EACCES", .heading = "Operations",
     .check = check_program},
    {"deny-syscall", "NAME", policy_add_text, FIELD(denied_syscalls), ANYONE, "refuse this system call",
     .check = check_syscall},

    {"audit", OUTPUT(audit, "log what the job does, as JSON Lines (see csbx audit)"), .heading = "Results"},
    {"report", OUTPUT(report, "write how it ended and what it used, as JSON")},
    {"report-fd", "N", policy_set_descriptor, FIELD(report_fd), POLICY_OPTION,
     "write that report to this open descriptor"},
    {"changes", OUTPUT(changes, "write what it changed, as a layer tar (see csbx changes)")},
};

const size_t policy_rule_count = ARRAY_SIZE(policy_rules);

/* Whether the two agree in their letters, or the first is a part of the second. */
static bool resembles(const char *given, const char *name)
{
    if (strlen(given) >= 3 && (strcasestr(name, given) || (strlen(name) > 3 && strcasestr(given, name))))
        return true;
    for (;; given++, name++) {
        given += strspn(given, "-_. ");
        name += strspn(name, "-");
        if (!*name || tolower((unsigned char)*given) != *name)
            return !*name && !*given;
    }
}

const struct policy_rule *policy_rule_find(const char *name, enum policy_use use, struct error *error)
{
    const struct policy_rule *similar = NULL;
    for (const struct policy_rule *rule = policy_rules; rule < policy_rules + policy_rule_count; rule++) {
        if (strcmp(rule->name, name) != 0) {
            similar = !similar && resembles(name, rule->name) ? rule : similar;
            continue;
        }
        if (rule->uses & use)
            return rule;
        if (use == POLICY_ANNOTATION)
            error_set(error, EPERM, "an annotation can only tighten, so this rule cannot be one");
        else if (rule->uses == POLICY_OPTION)
            error_set(error, EINVAL, "this rule can only be an option of csbx do");
        else
            error_set(error, EINVAL, "this rule is for csbx do; a bundle has it in its config.json");
        return NULL;
    }
    if (similar)
        error_set(error, EINVAL, "no such rule; did you mean \"%s\"?", similar->name);
    else
        error_set(error, EINVAL, "no such rule (see csbx do --help)");
    return NULL;
}

bool policy_rule_is_list(const struct policy_rule *rule)
{
    return rule->set == policy_add_mount || rule->set == policy_add_variable ||
           rule->set == policy_add_text || rule->set == policy_add_allowance ||
           rule->set == policy_add_input || rule->set == policy_add_secret;
}

bool policy_rule_is_switch(const struct policy_rule *rule)
{
    return rule->set == policy_set_switch;
}

void policy_describe_rules(struct buffer *out, const struct policy_ceilings *defaults)
{
    const struct policy policy = {.ceilings = *defaults};
    for (const struct policy_rule *rule = policy_rules; rule < policy_rules + policy_rule_count; rule++) {
        char usage[64];
        snprintf(usage, sizeof(usage), "--%s %s", rule->name, rule->operand);
        if (rule->heading)
            buffer_printf(out, "\n%s:\n", rule->heading);
        buffer_printf(out, "  %-24s%c %s", usage, policy_rule_is_list(rule) ? '+' : ' ', rule->help);

        uint64_t value = 0;
        if (rule->set == policy_set_ceiling)
            memcpy(&value, (const char *)&policy + rule->field, sizeof(value));
        if (value)
            buffer_printf(out, " (default: %s)", quantity_format(rule->quantity, value).text);
        buffer_printf(out, "\n");
    }
}
