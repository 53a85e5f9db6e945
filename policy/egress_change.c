#include "policy/egress_change.h"

#include <errno.h>

#include "base/memory.h"

static bool mean_the_same(const struct egress_rule *a, const struct egress_rule *b)
{
    if (a->glob || b->glob)
        return !strcmp(a->text, b->text);
    return a->kind == b->kind && a->port == b->port && a->bits == b->bits &&
           ip_address_equal(&a->address, &b->address) && !strcmp(a->name, b->name);
}

struct egress_rule *egress_layer_find(const struct egress_layer *layer, const struct egress_rule *rule)
{
    for (size_t i = 0; i < layer->count; i++)
        if (mean_the_same(&layer->rules[i], rule))
            return &layer->rules[i];
    return NULL;
}

/* The layer gets a copy of the rule's text. */
static int add(struct egress_layer *layer, const struct egress_rule *rule, struct error *error)
{
    if (egress_layer_find(layer, rule))
        return 0;
    if (layer->count >= EGRESS_MAX_RULES)
        return error_set(error, E2BIG, "a sandbox can have at most %d network rules", EGRESS_MAX_RULES);
    struct egress_rule *rules = memory_resize(layer->rules, (layer->count + 1) * sizeof(*rules));
    layer->rules = rules ?: layer->rules;
    char *text = rules ? memory_string(rule->text) : NULL;
    if (!text)
        return error_system(error, ENOMEM, "cannot hold the network rules");
    return egress_rule_parse(text, &rules[layer->count++], error);
}

static int copy_layer(const struct egress_layer *layer, struct egress_layer *out, struct error *error)
{
    for (size_t i = 0; i < layer->count; i++)
        if (add(out, &layer->rules[i], error))
            return -error->code;
    return 0;
}

/* A rule that is not there is an error, since whoever revokes it believes that something is closed now. */
static int revoke_rule(struct egress_layer *layer, const struct egress_rule *rule, const char *text,
                       struct error *error)
{
    struct egress_rule *found = egress_layer_find(layer, rule);
    if (!found)
        return error_set(error, EINVAL, "there is no rule \"%.300s\" to revoke (csbx network lists them)",
                         text);
    memory_free((char *)found->text);
    memmove(found, found + 1, (size_t)(layer->rules + --layer->count - found) * sizeof(*found));
    return 0;
}

static int apply_rule(struct egress_rules *rules, int kind, const char *text, struct error *error)
{
    struct egress_rule rule;
    if (egress_rule_check(text, error) || egress_rule_parse(text, &rule, error))
        return -error->code;
    if (kind == NETWORK_ENTRY_ALLOW)
        return add(&rules->layers[0], &rule, error);
    if (kind == NETWORK_ENTRY_REVOKE)
        return revoke_rule(&rules->layers[0], &rule, text, error);
    if (kind == NETWORK_ENTRY_EXCEPT)
        return add(&rules->excepted, &rule, error);
    if (rule.kind != EGRESS_ADDRESSES)
        return error_set(error, EINVAL, "\"%.300s\" cannot be denied: give an address or a CIDR", text);
    return add(&rules->denied, &rule, error);
}

static int apply(struct egress_rules *rules, const char *entry, struct error *error)
{
    if (*entry == NETWORK_ENTRY_UNPUBLISH)
        return 0;
    if (!rules->has_owners_layer)
        return error_set(error, EPERM,
                         "only a container whose --policy has \"allow-net\" has rules to change");
    switch (*entry) {
    case NETWORK_ENTRY_REVOKE_ALL:
        egress_layer_free(&rules->layers[0], true);
        return 0;
    case NETWORK_ENTRY_WIDEN:
        egress_layer_free(&rules->denied, true);
        egress_layer_free(&rules->excepted, true);
        return 0;
    case NETWORK_ENTRY_ALLOW:
    case NETWORK_ENTRY_REVOKE:
    case NETWORK_ENTRY_DENY:
    case NETWORK_ENTRY_EXCEPT:
        return apply_rule(rules, *entry, entry + 1, error);
    default:
        return error_set(error, EPROTO, "the container was created by another version of csbx");
    }
}

int egress_rules_change(const struct egress_rules *rules, const struct buffer *entries,
                        struct egress_rules *out, struct error *error)
{
    *out = (struct egress_rules){
        .layer_count = rules->layer_count, .has_owners_layer = rules->has_owners_layer, .owns_texts = true};
    if (copy_layer(&rules->denied, &out->denied, error) ||
        copy_layer(&rules->excepted, &out->excepted, error))
        return -error->code;
    for (size_t i = 0; i < rules->layer_count; i++)
        if (copy_layer(&rules->layers[i], &out->layers[i], error))
            return -error->code;
    for (const char *entry = NULL; (entry = network_entry_next(entries, entry));)
        if (apply(out, entry, error))
            return -error->code;
    return 0;
}
