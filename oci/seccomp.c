#include <errno.h>
#include <linux/seccomp.h>
#include <string.h>

#include "oci/decode.h"

#define MAX_ERRNO 4095

enum action {
    KILL,
    KILL_PROCESS,
    KILL_THREAD,
    TRAP,
    ERRNO,
    TRACE,
    ALLOW,
    LOG,
    NOTIFY, /* known, so that it can be refused by name */
    ACTION_COUNT,
};

static const char *const action_names[ACTION_COUNT] = {
    [KILL] = "SCMP_ACT_KILL",
    [KILL_PROCESS] = "SCMP_ACT_KILL_PROCESS",
    [KILL_THREAD] = "SCMP_ACT_KILL_THREAD",
    [TRAP] = "SCMP_ACT_TRAP",
    [ERRNO] = "SCMP_ACT_ERRNO",
    [TRACE] = "SCMP_ACT_TRACE",
    [ALLOW] = "SCMP_ACT_ALLOW",
    [LOG] = "SCMP_ACT_LOG",
    [NOTIFY] = "SCMP_ACT_NOTIFY",
};

static const uint32_t action_values[ACTION_COUNT] = {
    [KILL] = SECCOMP_RET_KILL_THREAD,
    [KILL_PROCESS] = SECCOMP_RET_KILL_PROCESS,
    [KILL_THREAD] = SECCOMP_RET_KILL_THREAD,
    [TRAP] = SECCOMP_RET_TRAP,
    [ERRNO] = SECCOMP_RET_ERRNO,
    [TRACE] = SECCOMP_RET_TRACE,
    [ALLOW] = SECCOMP_RET_ALLOW,
    [LOG] = SECCOMP_RET_LOG,
    [NOTIFY] = SECCOMP_RET_USER_NOTIF,
};

static const char *const operator_names[] = {
    [OCI_SECCOMP_NOT_EQUAL] = "SCMP_CMP_NE",
    [OCI_SECCOMP_LESS] = "SCMP_CMP_LT",
    [OCI_SECCOMP_AT_MOST] = "SCMP_CMP_LE",
    [OCI_SECCOMP_EQUAL] = "SCMP_CMP_EQ",
    [OCI_SECCOMP_AT_LEAST] = "SCMP_CMP_GE",
    [OCI_SECCOMP_GREATER] = "SCMP_CMP_GT",
    [OCI_SECCOMP_MASKED_EQUAL] = "SCMP_CMP_MASKED_EQ",
};

/*
 * Only the first changes anything. A profile holds for all threads anyway, the host chooses its own defence
 * against speculation, and nothing is notified.
 */
static const char *const flag_names[] = {
    "SECCOMP_FILTER_FLAG_LOG",
    "SECCOMP_FILTER_FLAG_TSYNC",
    "SECCOMP_FILTER_FLAG_SPEC_ALLOW",
    "SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV",
};

const char *oci_seccomp_action_name(size_t index)
{
    return index < NOTIFY ? action_names[index] : NULL;
}

const char *oci_seccomp_operator_name(size_t index)
{
    return index < ARRAY_SIZE(operator_names) ? operator_names[index] : NULL;
}

const char *oci_seccomp_flag_name(size_t index)
{
    return index < ARRAY_SIZE(flag_names) ? flag_names[index] : NULL;
}

/* As under runc, an errno beside an action that has no use for one is passed over. */
static uint32_t decode_action(struct oci_decoder *decoder, struct json name, struct json error)
{
    int action = json_choice(name, "action", action_names, ACTION_COUNT);
    uint32_t code = json_present(error) ? (uint32_t)json_unsigned(error, SECCOMP_RET_DATA) : EPERM;
    if (action < 0)
        return SECCOMP_RET_KILL_PROCESS;
    if (action == NOTIFY)
        oci_note_undecoded(decoder, "linux.seccomp: ", action_names[NOTIFY]);
    return action_values[action] | (action == ERRNO ? MIN(code, MAX_ERRNO) : 0);
}

static struct oci_seccomp_test decode_test(struct json item)
{
    struct oci_seccomp_test test;
    test.index = (unsigned)json_unsigned(json_member(item, "index"), OCI_SECCOMP_ARGUMENTS - 1);
    test.comparison =
        json_choice(json_member(item, "op"), "operator", operator_names, ARRAY_SIZE(operator_names));
    test.value = json_unsigned(json_member(item, "value"), UINT64_MAX);
    test.value_two = json_unsigned(json_member(item, "valueTwo"), UINT64_MAX);
    return test;
}

static void decode_rule(struct oci_decoder *decoder, struct json item, struct oci_seccomp_rule *rule)
{
    struct json tests = json_member(item, "args");
    rule->names = oci_copy_each(decoder, json_require(json_member(item, "names")), oci_copy);
    rule->action = decode_action(decoder, json_member(item, "action"), json_member(item, "errnoRet"));
    rule->tests = oci_allocate(decoder, json_count(tests), sizeof(*rule->tests));
    json_for_each (test, tests, JSON_ARRAY)
        rule->tests[rule->test_count++] = decode_test(json_require(test));
}

/* Which they are does not matter: every call but the native processor's gets ENOSYS. */
static void check_architectures(struct json architectures)
{
    static const char prefix[] = "SCMP_ARCH_";
    json_for_each (item, architectures, JSON_ARRAY)
        if (strncmp(json_string(item), prefix, strlen(prefix)) != 0)
            json_fail(item, "expected a name such as SCMP_ARCH_X86_64, found \"%.80s\"", json_string(item));
}

void oci_decode_seccomp(struct oci_decoder *decoder, struct json section)
{
    static const struct oci_undecoded undecoded[] = {
        {"listenerPath", JSON_STRING}, {"listenerMetadata", JSON_STRING}, {0}};
    struct oci_seccomp *out = &decoder->config->seccomp;
    if (!json_expect(section, JSON_OBJECT) || json_is_blank(section))
        return;
    out->given = true;
    out->default_action = decode_action(decoder, json_member(section, "defaultAction"),
                                        json_member(section, "defaultErrnoRet"));
    check_architectures(json_member(section, "architectures"));
    json_for_each (flag, json_member(section, "flags"), JSON_ARRAY)
        out->logs_refusals |= json_choice(flag, "flag", flag_names, ARRAY_SIZE(flag_names)) == 0;
    oci_check_undecoded(decoder, section, "linux.seccomp.", undecoded);

    struct json rules = json_member(section, "syscalls");
    out->rules = oci_allocate(decoder, json_count(rules), sizeof(*out->rules));
    json_for_each (item, rules, JSON_ARRAY)
        decode_rule(decoder, json_require(item), &out->rules[out->rule_count++]);
}
