/* The three ways in: options, the file and annotations. */
#include "policy/policy.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/memory.h"
#include "oci/json.h"
#include "policy/input_file.h"
#include "policy/policy_rules.h"

#define ANNOTATION_SEPARATORS ", \t\r\n"

static void free_list(struct policy_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        memory_free(list->items[i]);
    memory_free(list->items);
}

void policy_free(struct policy *policy)
{
    char *strings[] = {policy->rootfs,  policy->workdir, policy->user,  policy->audit, policy->report,
                       policy->changes, policy->scratch, policy->image, policy->from,  policy->proxy};
    for (size_t i = 0; i < ARRAY_SIZE(strings); i++)
        memory_free(strings[i]);
    for (size_t i = 0; i < policy->mount_count; i++) {
        memory_free(policy->mounts[i].source);
        memory_free(policy->mounts[i].destination);
    }
    memory_free(policy->mounts);
    free_list(&policy->environment);
    free_list(&policy->environment_files);
    free_list(&policy->denied_paths);
    free_list(&policy->hidden_paths);
    free_list(&policy->denied_syscalls);
    free_list(&policy->published);
    free_list(&policy->secrets);
    for (size_t i = 0; i < POLICY_LAYERS; i++) {
        free_list(&policy->programs.layers[i]);
        free_list(&policy->network.layers[i]);
    }
    *policy = (struct policy){0};
}

int policy_set_option(struct policy *policy, const char *name, const char *value, struct error *error)
{
    struct policy_setting setting = {.policy = policy, .use = POLICY_FOR_JOB | POLICY_OPTION};
    setting.rule = policy_rule_find(name, setting.use, error);
    if (setting.rule)
        policy_rule_open(&setting);
    if (!setting.rule || setting.rule->set(&setting, value, error))
        return error_prefix(error, "--%.80s", name);
    return 0;
}

static const char *text_of(const struct policy_rule *rule, struct json value)
{
    if (policy_rule_is_switch(rule))
        return json_boolean(value) ? "true" : "false";
    return policy_rule_is_list(rule) ? json_string(value) : json_scalar(value);
}

static void decode_value(const struct policy_setting *setting, struct json value)
{
    struct error error;
    const char *text = text_of(setting->rule, json_require(value));
    if (json_present(value) && setting->rule->set(setting, text, &error))
        json_fail(value, "%s", error.text);
}

static void decode_rule(struct policy_setting setting, struct json member)
{
    struct error error;
    setting.rule = policy_rule_find(json_key(member), setting.use, &error);
    if (!setting.rule) {
        json_fail(member, "%s", error.text);
    } else if (policy_rule_is_list(setting.rule)) {
        policy_rule_open(&setting);
        json_for_each (item, json_require(member), JSON_ARRAY)
            decode_value(&setting, item);
    } else {
        decode_value(&setting, member);
    }
}

static bool names_result(struct json member, enum policy_use use)
{
    const struct policy_rule *rule = policy_rule_find(json_key(member), use, &(struct error){0});
    return rule && rule->set == policy_set_output;
}

static void check_version(struct json version)
{
    uint64_t number;
    struct error ignored;
    if (json_present(version) &&
        (quantity_parse(QUANTITY_COUNT, json_scalar(version), &number, &ignored) || number != POLICY_VERSION))
        json_fail(version, "this csbx reads only version %d", POLICY_VERSION);
}

int policy_parse(struct policy *policy, const char *text, size_t size, const char *directory,
                 enum policy_use use, struct error *error)
{
    CLEANUP(json_free) struct json_document document;
    if (json_parse(&document, text, size, error))
        return -error->code;
    struct json top = json_require(json_root(&document));
    check_version(json_member(top, "version"));
    /* These come first, so that the report of a policy that is refused has a place to go. */
    json_for_each (member, top, JSON_OBJECT)
        if (names_result(member, use))
            decode_rule((struct policy_setting){.policy = policy, .use = use, .directory = directory},
                        member);
    json_for_each (member, top, JSON_OBJECT)
        if (strcmp(json_key(member), "version") != 0 && !names_result(member, use))
            decode_rule((struct policy_setting){.policy = policy, .use = use, .directory = directory},
                        member);
    return json_result(&document);
}

/* A pipe or a descriptor has no directory of its own, so its paths start from the working directory. */
static int find_directory(const char *path, char directory[PATH_MAX], struct error *error)
{
    char copy[PATH_MAX];
    struct stat status;
    bool has_directory = input_file_descriptor(path) < 0 && !stat(path, &status) && S_ISREG(status.st_mode);
    snprintf(copy, sizeof(copy), "%s", has_directory ? path : ".");
    return realpath(dirname(copy), directory) ? 0 : error_system(error, errno, "%s", path);
}

int policy_read_file(struct policy *policy, const char *path, enum policy_use use, struct error *error)
{
    char directory[PATH_MAX];
    AUTO_BUFFER struct buffer text = BUFFER_INIT(INPUT_FILE_MAX_BYTES);
    if (input_file_read(path, &text, error) || find_directory(path, directory, error))
        return error_prefix(error, "--policy");
    if (policy_parse(policy, buffer_text(&text), text.size, directory, use, error))
        return error_prefix(error, "%s", strcmp(path, "-") != 0 ? path : "the policy on standard input");
    return 0;
}

static int set_each(const struct policy_setting *setting, const char *values, struct error *error)
{
    AUTO_FREE char *copy = memory_string(values);
    if (!copy)
        return error_set(error, ENOMEM, "out of memory");
    policy_rule_open(setting);
    char *rest = copy;
    for (char *value; (value = strsep(&rest, setting->rule->separators ?: ANNOTATION_SEPARATORS));) {
        value += strspn(value, " \t");
        for (size_t length = strlen(value); length && strchr(" \t", value[length - 1]);)
            value[--length] = '\0';
        if (value[0] && setting->rule->set(setting, value, error))
            return -error->code;
    }
    return 0;
}

static int annotate(struct policy *policy, const char *key, const char *value, struct error *error)
{
    size_t length = strlen(POLICY_ANNOTATION_PREFIX);
    if (strncmp(key, POLICY_ANNOTATION_PREFIX, length) != 0)
        return error_set(error, EINVAL, "csbx's annotations start with \"" POLICY_ANNOTATION_PREFIX "\"");
    const struct policy_rule *rule = policy_rule_find(key + length, POLICY_ANNOTATION, error);
    if (!rule)
        return -error->code;
    struct policy_setting setting = {.policy = policy, .rule = rule, .use = POLICY_ANNOTATION};
    return policy_rule_is_list(rule) ? set_each(&setting, value, error) : rule->set(&setting, value, error);
}

int policy_annotate(struct policy *policy, const char *key, const char *value, struct error *error)
{
    /* A rule with a misspelt prefix must not pass for somebody else's annotation. */
    bool ours = !strncasecmp(key, "csbx.", 5) || !strncasecmp(key, "csbx/", 5);
    if (ours && annotate(policy, key, value, error))
        return error_prefix(error, "annotation %.80s", key);
    return 0;
}
