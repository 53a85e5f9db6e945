/*
 * The table of rules. A rule's name is an option of `do`, a key of the policy file and, after the prefix, an
 * annotation.
 */
#pragma once

#include "policy/policy.h"
#include "policy/quantity.h"

struct policy_rule;

/* One value of a rule, on its way into a policy. */
struct policy_setting {
    struct policy *policy;
    const struct policy_rule *rule;
    enum policy_use use;
    const char *directory; /* where relative host paths start; NULL for the working directory */
};

typedef int policy_setter(const struct policy_setting *setting, const char *value, struct error *error);

struct policy_rule {
    const char *name;
    const char *operand; /* empty for a switch */
    policy_setter *set;
    size_t field;  /* its offset in the policy */
    unsigned uses; /* the policy_use values for which it exists */
    const char *help;
    const char *heading; /* of the group that it starts in the help, or NULL */

    /* Of a ceiling */
    enum quantity_kind quantity;
    uint64_t minimum, maximum;
    /* Of a list or a string, or NULL */
    int (*check)(const char *value, struct error *error);
    /* Of a list whose values have commas or spaces: what separates them in an annotation instead */
    const char *separators;
    /* Of a mount */
    enum policy_mount_kind mount;
};

extern const struct policy_rule policy_rules[];
extern const size_t policy_rule_count;

/* The rule of that name, or NULL and an error that suggests a similar one. */
const struct policy_rule *policy_rule_find(const char *name, enum policy_use use, struct error *error);

/* Whether its values add up to a list. */
bool policy_rule_is_list(const struct policy_rule *rule);

/* Whether it is true or false. As an option it needs no value. */
bool policy_rule_is_switch(const struct policy_rule *rule);

/* Says that a list rule is given, even with no values: an allow-list then allows nothing. */
void policy_rule_open(const struct policy_setting *setting);

policy_setter policy_set_ceiling, policy_set_text, policy_set_root, policy_set_path, policy_set_output,
    policy_set_directory, policy_set_descriptor, policy_set_delay, policy_add_mount, policy_add_variable,
    policy_add_text, policy_add_allowance, policy_add_input, policy_add_secret, policy_set_switch,
    policy_set_proxy;

/* Appends a line for each rule, with the ceilings that `defaults` has. */
struct buffer;
void policy_describe_rules(struct buffer *out, const struct policy_ceilings *defaults);
