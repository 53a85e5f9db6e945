/* What the rules of --allow-net allow. */
#include "policy/egress.h"

#include <errno.h>

#include "base/memory.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

int egress_rules_parse(const struct policy_allowance *network, struct egress_rules *out, struct error *error)
{
    *out = (struct egress_rules){.layer_count = network->layer_count,
                                 .has_owners_layer = network->layer_count > network->annotated};
    for (size_t i = 0; i < network->layer_count; i++) {
        const struct policy_list *texts = &network->layers[i];
        struct egress_layer *layer = &out->layers[i];
        layer->rules = memory_array(texts->count + 1, sizeof(*layer->rules));
        if (!layer->rules)
            return error_system(error, ENOMEM, "cannot hold the network rules");
        for (; layer->count < texts->count; layer->count++)
            if (egress_rule_parse(texts->items[layer->count], &layer->rules[layer->count], error))
                return -error->code;
    }
    return 0;
}

void egress_layer_free(struct egress_layer *layer, bool owns_texts)
{
    for (size_t i = 0; owns_texts && i < layer->count; i++)
        memory_free((char *)layer->rules[i].text);
    memory_free(layer->rules);
    *layer = (struct egress_layer){0};
}

void egress_rules_free(struct egress_rules *rules)
{
    for (size_t i = 0; i < rules->layer_count; i++)
        egress_layer_free(&rules->layers[i], rules->owns_texts);
    egress_layer_free(&rules->denied, rules->owns_texts);
    egress_layer_free(&rules->excepted, rules->owns_texts);
    *rules = (struct egress_rules){0};
}

bool egress_allows_nothing(const struct egress_rules *rules)
{
    for (size_t i = 0; i < rules->layer_count; i++)
        if (!rules->layers[i].count)
            return true;
    return false;
}

/* 0.0.0.0/0 or ::/0. */
static bool is_everywhere(const struct egress_rule *rule)
{
    return rule->kind == EGRESS_ADDRESSES &&
           rule->bits == (ip_address_is_v4(&rule->address) ? 8 * IP_V4_OFFSET : 0);
}

static bool matches_name(const struct egress_rule *rule, const char *name)
{
    if (rule->kind != EGRESS_DOMAIN)
        return rule->kind == EGRESS_HOST && !strcmp(rule->name, name);
    size_t length = strlen(name), suffix = strlen(rule->name);
    return length > suffix && name[length - suffix - 1] == '.' && !strcmp(name + length - suffix, rule->name);
}

static bool layer_resolves(const struct egress_layer *layer, const char *name)
{
    for (size_t i = 0; i < layer->count; i++)
        if (is_everywhere(&layer->rules[i]) || matches_name(&layer->rules[i], name))
            return true;
    return false;
}

bool egress_resolves(const struct egress_rules *rules, const char *name)
{
    for (size_t i = 0; i < rules->layer_count; i++)
        if (!layer_resolves(&rules->layers[i], name))
            return false;
    for (size_t i = 0; i < rules->denied.count; i++)
        if (is_everywhere(&rules->denied.rules[i]) && !rules->denied.rules[i].port)
            return layer_resolves(&rules->excepted, name);
    return true;
}

bool egress_rule_leads_to(const struct egress_rule *rule, const struct egress_destination *destination)
{
    const struct ip_address *address = &destination->endpoint.address;
    if (rule->port && rule->port != destination->endpoint.port)
        return false;
    if (destination->unresolved && (rule->kind == EGRESS_LOCALHOST || rule->kind == EGRESS_ADDRESSES))
        return is_everywhere(rule);
    if (rule->kind == EGRESS_LOCALHOST)
        return ip_address_equal(address, &IP_ADDRESS_V4(127, 0, 0, 1)) ||
               ip_address_equal(address, &(struct ip_address){{[15] = 1}});
    if (rule->kind == EGRESS_ADDRESSES)
        return ip_address_is_v4(address) == ip_address_is_v4(&rule->address) &&
               ip_address_starts_alike(&rule->address, address, rule->bits);
    return destination->name && matches_name(rule, destination->name);
}

bool egress_rule_names(const struct egress_rule *rule, const struct egress_destination *destination)
{
    const char *name = destination->name;
    if (name && rule->kind == EGRESS_ADDRESSES)
        return false;
    if (name && rule->kind == EGRESS_LOCALHOST && strcmp(name, rule->name) != 0)
        return false;
    return egress_rule_leads_to(rule, destination);
}

/* For a rule that matches the destination: returns why that is not enough to open it, or NULL. */
static const char *closure(const struct egress_rule *rule, const struct egress_destination *destination)
{
    if (rule->kind == EGRESS_LOCALHOST)
        return NULL;
    bool names_addresses = rule->kind == EGRESS_ADDRESSES && !is_everywhere(rule);
    struct egress_range range = egress_closed_range(&destination->endpoint.address);
    if (range.what && !destination->unresolved)
        return names_addresses && rule->bits >= range.bits ? NULL : range.what;
    /* What a host sends to itself passes the firewall that guards its other ports from the outside. */
    uint16_t port = destination->endpoint.port;
    bool meant = names_addresses || rule->port || port == HTTP_PORT || port == HTTPS_PORT;
    return destination->own && !meant ? "an address of this host" : NULL;
}

static const char *layer_refusal(const struct egress_layer *layer,
                                 const struct egress_destination *destination)
{
    const char *refusal = "no rule allows it";
    for (size_t i = 0; refusal && i < layer->count; i++)
        if (egress_rule_leads_to(&layer->rules[i], destination))
            refusal = closure(&layer->rules[i], destination);
    return refusal;
}

static bool is_denied(const struct egress_rules *rules, const struct egress_destination *destination)
{
    for (size_t i = 0; i < rules->excepted.count; i++)
        if (egress_rule_leads_to(&rules->excepted.rules[i], destination))
            return false;
    for (size_t i = 0; i < rules->denied.count; i++) {
        const struct egress_rule *rule = &rules->denied.rules[i];
        if ((is_everywhere(rule) && !rule->port) || egress_rule_leads_to(rule, destination))
            return true;
    }
    return false;
}

const char *egress_refusal(const struct egress_rules *rules, const struct egress_destination *destination)
{
    const char *refusal = NULL;
    for (size_t i = 0; !refusal && i < rules->layer_count; i++)
        refusal = layer_refusal(&rules->layers[i], destination);
    return !refusal && is_denied(rules, destination) ? "the sandbox's client has denied it" : refusal;
}
