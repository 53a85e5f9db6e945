#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "policy/policy_rules.h"
#include "tests/check.h"

static struct policy policy;
static struct error error;

static void set(const char *name, const char *value)
{
    if (policy_set_option(&policy, name, value, &error))
        check_fail(__FILE__, __LINE__, "%s", error.text);
}

static void annotate(const char *key, const char *value)
{
    if (policy_annotate(&policy, key, value, &error))
        check_fail(__FILE__, __LINE__, "%s", error.text);
}

static int parse(const char *text, enum policy_use use)
{
    return policy_parse(&policy, text, strlen(text), "/usr", use, &error);
}

/* The message of a call that has to fail. */
static const char *refusal(int result)
{
    policy_free(&policy);
    return result < 0 ? error.text : "it was accepted";
}

static const char *here(const char *rest)
{
    static char path[2 * PATH_MAX];
    char directory[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s", getcwd(directory, sizeof(directory)), rest);
    return path;
}

TEST(a_file_fills_in_every_field_and_all_of_it_is_freed)
{
    CHECK_EQ(
        parse("{\"version\": 1, \"rootfs\": \".\", \"ro\": [\"bin\"], \"rw\": [\"lib:/a\"],"
              "\"cow\": [\"/usr/share:/b//./c/\"], \"deny-path\": [\"*.pem\"], \"workdir\": \"/a\","
              "\"env\": [\"A=b=c\"], \"user\": 1000, \"timeout\": 1.5, \"cpu-time\": \"2m\","
              "\"cpus\": 0.5, \"memory\": \"256M\", \"pids\": 10, \"disk\": 8192, \"max-output\": \"1k\","
              "\"allow-net\": [\"example.org\"], \"net-rate\": \"1M\", \"net-quota\": \"2M\","
              "\"net-connections\": \"5\", \"allow-exec\": [], \"deny-syscall\": [\"mkdir\"],"
              "\"audit\": \"a\", \"report\": \"/r\", \"changes\": \"./c\"}",
              POLICY_FOR_JOB),
        0);
    struct policy_ceilings want = {
        1500 * MILLISECOND, 120 * SECOND, 0, 500, 0, 256 * MIB, 10, 8192, KIB, 0, MIB, 2 * MIB, 5,
    };
    CHECK(!memcmp(&policy.ceilings, &want, sizeof(want)));
    CHECK_STR(policy.rootfs, "/usr");
    CHECK_EQ(policy.mount_count, 3);
    CHECK_STR(policy.mounts[0].destination, "/usr/bin");
    CHECK_STR(policy.mounts[1].source, "/usr/lib");
    CHECK_EQ(policy.mounts[1].kind, POLICY_READ_WRITE);
    CHECK_STR(policy.mounts[2].destination, "/b/c");
    CHECK_EQ(policy.mounts[2].kind, POLICY_COPY_ON_WRITE);
    CHECK_STR(policy.denied_paths.items[0], "*.pem");
    CHECK_STR(policy.workdir, "/a");
    CHECK_STR(policy.environment.items[0], "A=b=c");
    CHECK_STR(policy.user, "1000");
    CHECK_STR(policy.network.layers[0].items[0], "example.org");
    CHECK(policy.programs.layer_count == 1 && !policy.programs.layers[0].count);
    CHECK_STR(policy.denied_syscalls.items[0], "mkdir");
    CHECK_STR(policy.audit, "/usr/a");
    CHECK_STR(policy.report, "/r");
    CHECK_STR(policy.changes, "/usr/c");
    policy_free(&policy);
    CHECK_EQ(memory_in_use(), 0);
}

TEST(options_add_to_lists_and_replace_the_rest)
{
    CHECK_EQ(parse("{\"allow-net\": [\"a.test\"], \"memory\": \"64M\", \"pids\": 9}", POLICY_FOR_JOB), 0);
    set("allow-net", "b.test");
    set("memory", "128M");
    set("pids", "unlimited");
    CHECK(policy.network.layer_count == 1 && policy.network.layers[0].count == 2);
    CHECK_EQ(policy.ceilings.memory, 128 * MIB);
    CHECK_EQ(policy.ceilings.pids, 0);
}

TEST(a_switch_is_true_or_false)
{
    CHECK_EQ(parse("{\"tools\": true}", POLICY_FOR_JOB), 0);
    CHECK(policy.tools);
    set("tools", "false");
    CHECK(!policy.tools);
    CHECK_STR(refusal(policy_set_option(&policy, "tools", "go", &error)),
              "--tools: expected no value, true or false, found \"go\"");
    CHECK_STR(refusal(parse("{\"tools\": \"no\"}", POLICY_FOR_JOB)),
              "tools: expected a boolean, found a string");
}

TEST(a_source_is_resolved_and_shown_where_it_was_named)
{
    CHECK_OK(mkdir("real", 0755));
    CHECK_OK(mkdir("a:b", 0755));
    CHECK_OK(symlink("real", "link"));
    set("ro", "./link/");
    set("ro", "link/..");
    set("ro", "a:b:/c");
    CHECK_STR(policy.mounts[0].source, here("/real"));
    CHECK_STR(policy.mounts[0].destination, here("/link"));
    CHECK_STR(policy.mounts[1].destination, here(""));
    CHECK_STR(policy.mounts[2].source, here("/a:b"));
    CHECK_STR(refusal(policy_set_option(&policy, "rw", "real:/c/", &error)),
              "--rw: /c is given twice as a destination");
}

TEST(a_bare_variable_is_the_hosts_or_stays_unset)
{
    CHECK_OK(setenv("NAME_TOO", "other", 1));
    set("env", "NAME");
    CHECK_EQ(policy.environment.count, 0);
    CHECK_OK(setenv("NAME", "value", 1));
    set("env", "NAME");
    CHECK_STR(policy.environment.items[0], "NAME=value");
}

TEST(a_bad_file_is_refused_by_its_key)
{
    static const char *const cases[][2] = {
        {"[]", "expected an object, found an array"},
        {"{\"version\": 2, \"new\": 1}", "version: this csbx reads only version 1"},
        {"{\"colour\": 1}", "colour: no such rule (see csbx do --help)"},
        {"{\"allowNet\": []}", "allowNet: no such rule; did you mean \"allow-net\"?"},
        {"{\"max_memory\": 1}", "max_memory: no such rule; did you mean \"memory\"?"},
        {"{\"timeout\": null}", "timeout: a value is required"},
        {"{\"allow-exec\": null}", "allow-exec: a value is required"},
        {"{\"pids\": 1, \"pids\": 2}", "pids: the key is given twice"},
        {"{\"timeout\": 0}", "timeout: \"0\" is too small: give at least 1ms, or \"unlimited\""},
        {"{\"memory\": 256}", "memory: \"256\" is too small: give at least 4M, or \"unlimited\""},
        {"{\"cpus\": 9000}", "cpus: \"9000\" is too large: give at most 8192, or \"unlimited\""},
        {"{\"deny-path\": [\".env \"]}", "deny-path[0]: \".env \" starts or ends with white space"},
        {"{\"env\": [\"A B\"]}",
         "env[0]: expected NAME or NAME=VALUE, with a NAME of letters, digits and _.-, found \"A B\""},
        {"{\"ro\": \"bin\"}", "ro: expected an array, found a string"},
        {"{\"ro\": [\"bin\", \"gone\"]}", "ro[1]: /usr/gone: no such file or directory"},
        {"{\"ro\": [\"bin\\u0000\"]}", "ro[0]: the string contains a NUL character"},
        {"{\"audit\": \"gone/log\"}", "audit: /usr/gone: no such file or directory"},
        {"{\"audit\": \"bin\"}", "audit: /usr/bin is a folder; name a file"},
        {"{\"rootfs\": \"/\"}", "rootfs: this rule is for csbx do; a bundle has it in its config.json"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        CHECK_STR(refusal(parse(cases[i][0], POLICY_FOR_BUNDLE)), cases[i][1]);
    CHECK_EQ(memory_in_use(), 0);
}

TEST(an_annotation_lowers_a_ceiling_and_never_raises_one)
{
    set("timeout", "10s");
    set("memory", "64M");
    set("pids", "5");
    annotate("csbx.timeout", "1s");
    annotate("csbx.memory", "1G");
    annotate("csbx.pids", "unlimited");
    annotate("csbx.disk", "1M");
    CHECK_EQ(policy.ceilings.timeout, SECOND);
    CHECK_EQ(policy.ceilings.memory, 64 * MIB);
    CHECK_EQ(policy.ceilings.pids, 5);
    CHECK_EQ(policy.ceilings.disk, MIB);
}

TEST(an_annotated_allow_list_is_a_further_layer)
{
    set("allow-net", "a.test");
    annotate("csbx.allow-net", "b.test, c.test\nd.test");
    annotate("csbx.allow-exec", "");
    CHECK_EQ(policy.network.layer_count, 2);
    CHECK_EQ(policy.network.layers[0].count, 1);
    CHECK_EQ(policy.network.layers[1].count, 3);
    CHECK(policy.programs.layer_count == 1 && !policy.programs.layers[0].count);
}

TEST(no_annotation_names_a_host_path_or_grants_anything)
{
    const char *names[] = {"rootfs", "ro",    "rw",     "cow",     "workdir", "env",
                           "user",   "audit", "report", "changes", "tools",   "env-file"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        char key[32];
        snprintf(key, sizeof(key), "csbx.%s", names[i]);
        CHECK_EQ(policy_annotate(&policy, key, "/usr", &error), -EPERM);
    }
    CHECK_EQ(policy_annotate(&policy, "csbx.policy", "/usr", &error), -EINVAL);
    CHECK_EQ(memory_in_use(), 0);
}

TEST(a_misspelt_annotation_is_refused_and_a_foreign_one_ignored)
{
    annotate("io.podman.timeout", "soon");
    annotate("csbxtra", "1");
    CHECK_STR(refusal(policy_annotate(&policy, "csbx.time-out", "1s", &error)),
              "annotation csbx.time-out: no such rule; did you mean \"timeout\"?");
    CHECK_STR(refusal(policy_annotate(&policy, "csbx/timeout", "1s", &error)),
              "annotation csbx/timeout: csbx's annotations start with \"csbx.\"");
}
