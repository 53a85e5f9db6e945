/*
 * A policy file, and then options and annotations: the input is the file, and after a NUL each, keys and
 * values in turn. Whatever is accepted, no annotation may have loosened it. The file is also read as one of
 * --env-file.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "policy/env_file.h"
#include "policy/policy_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *next_string(const char **rest, const char *end)
{
    const char *string = *rest < end ? *rest : NULL;
    *rest += string ? strlen(string) + 1 : 0;
    return string;
}

/* Annotations share one layer, and so may add to that. */
static bool is_widened(const struct policy_allowance *before, const struct policy_allowance *after)
{
    return before->layer_count > before->annotated && after->layers[0].count != before->layers[0].count;
}

static void check_tightened(const struct policy *before, const struct policy *after)
{
    uint64_t old[sizeof(before->ceilings) / sizeof(uint64_t)], new[ARRAY_SIZE(old)];
    memcpy(old, &before->ceilings, sizeof(old));
    memcpy(new, &after->ceilings, sizeof(new));
    for (size_t i = 0; i < ARRAY_SIZE(old); i++)
        if (old[i] && (!new[i] || new[i] > old[i]))
            abort();
    if (after->mount_count != before->mount_count || after->environment.count != before->environment.count ||
        after->audit != before->audit || after->report != before->report || after->changes != before->changes)
        abort();
    if (is_widened(&before->network, &after->network) || is_widened(&before->programs, &after->programs))
        abort();
}

static void check_printed_form(enum quantity_kind kind, const char *text)
{
    struct error error;
    uint64_t value, again;
    if (!quantity_parse(kind, text, &value, &error) &&
        (quantity_parse(kind, quantity_format(kind, value).text, &again, &error) || again != value))
        abort();
}

static void read_as_variables(const char *text)
{
    struct error error;
    AUTO_BUFFER struct buffer variables = BUFFER_INIT(MIB);
    if (env_file_parse(text, strlen(text), &variables, &error))
        return;
    for (size_t at = 0; at < variables.size; at += strlen(variables.data + at) + 1)
        if (variables.data[at + env_name_length(variables.data + at)] != '=')
            abort();
}

/* The fuzzer is slow to spell a rule's name, so a key of one byte picks one; from 128 on, as an option. */
static int apply(struct policy *policy, const char *key, const char *value)
{
    char whole[64];
    struct error error;
    const struct policy_rule *rule = &policy_rules[(uint8_t)key[0] % policy_rule_count];
    snprintf(whole, sizeof(whole), POLICY_ANNOTATION_PREFIX "%s", rule->name);
    check_printed_form(rule->quantity, value);
    if ((uint8_t)key[0] >= 128)
        return policy_set_option(policy, rule->name, value, &error);

    struct policy before = *policy;
    int err = policy_annotate(policy, strlen(key) == 1 ? whole : key, value, &error);
    check_tightened(&before, policy);
    return err;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = calloc(1, size + 1);
    if (!text)
        return 0;
    const char *rest = memcpy(text, data, size), *file = next_string(&rest, text + size);
    struct policy policy = {0};
    struct error error;
    int err = file && *file ? policy_parse(&policy, file, strlen(file), "/usr", POLICY_FOR_JOB, &error) : 0;
    for (const char *key; !err && (key = next_string(&rest, text + size));)
        err = apply(&policy, key, next_string(&rest, text + size) ?: "");
    policy_free(&policy);
    read_as_variables(text);
    free(text);
    if (memory_in_use())
        abort();
    return 0;
}
