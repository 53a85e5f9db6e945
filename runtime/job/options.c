#include "runtime/job/options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "policy/policy_rules.h"
#include "policy/proxy_url.h"

static const struct policy_ceilings default_ceilings = {.memory = 2 * GIB, .pids = 1024, .disk = 8 * GIB};

struct given_option {
    char name[64];
    const char *value;
};

void job_options_free(struct job_options *options)
{
    buffer_free(&options->given);
}

static bool is_policy_file(const struct given_option *option)
{
    return !strcmp(option->name, "policy");
}

int job_options_add(struct job_options *options, const char *name, const char *value, struct error *error)
{
    struct given_option option = {.value = value};
    snprintf(option.name, sizeof(option.name), "%s", name);
    buffer_append(&options->given, &option, sizeof(option));
    return options->given.failed ? error_set(error, E2BIG, "too many options") : 0;
}

int job_options_take(struct job_options *options, char ***words, struct error *error)
{
    const char *word = *(*words)++;
    int length = (int)strcspn(word, "=");
    struct given_option option = {.value = word[length] ? word + length + 1 : **words};
    if (length < 2 || word[1] != '-')
        return error_set(error, EINVAL, "unknown option %.*s (see csbx %s --help)", length, word,
                         options->command);
    snprintf(option.name, sizeof(option.name), "%.*s", length - 2, word + 2);
    const struct policy_rule *rule = NULL;
    if (!is_policy_file(&option) &&
        !(rule = policy_rule_find(option.name, POLICY_FOR_JOB | POLICY_OPTION, error)))
        return error_prefix(error, "--%s", option.name);
    if (!word[length] && rule && policy_rule_is_switch(rule))
        option.value = "true";
    else if (!word[length] && (!option.value || !strncmp(option.value, "--", 2)))
        return error_set(error, EINVAL, "--%s needs a value", option.name);
    else
        *words += !word[length];
    return job_options_add(options, option.name, option.value, error);
}

bool job_options_has(const struct job_options *options, const char *name)
{
    buffer_for_each (option, &options->given, const struct given_option)
        if (!strcmp(option->name, name))
            return true;
    return false;
}

int job_options_apply(const struct job_options *options, struct policy *policy, struct error *error)
{
    policy->ceilings = default_ceilings;
    /* The list of allowed hosts is there even if it stays empty. */
    policy->network.layer_count = 1;
    buffer_for_each (option, &options->given, const struct given_option)
        if (is_policy_file(option) && policy_read_file(policy, option->value, POLICY_FOR_JOB, error))
            return -error->code;
    buffer_for_each (option, &options->given, const struct given_option) {
        if (!is_policy_file(option) && policy_set_option(policy, option->name, option->value, error))
            return -error->code;
        /* The value lies in the arguments, which the process list shows. */
        if (!strcmp(option->name, "proxy"))
            proxy_url_hide_login((char *)option->value);
    }
    return 0;
}

void job_options_describe(struct buffer *help)
{
    policy_describe_rules(help, &default_ceilings);
    buffer_printf(
        help,
        "\n"
        "Policy:\n"
        "  --policy FILE           + the same rules as JSON, such as {\"timeout\": \"10s\", \"ro\": "
        "[\"data\"]}; later\n"
        "                            files and options add to its lists and replace its other values; - is "
        "standard input\n"
        "  --show-tools              print what --tools would show, and run nothing\n"
        "\n"
        "A SIZE is like 512K, 256M or 2G, and a TIME like 500ms, 10s or 5m. \"unlimited\" lifts a "
        "ceiling.\n");
}
