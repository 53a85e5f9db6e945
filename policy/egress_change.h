/* Changes to the network rules of a running sandbox. protocol/network_control.h has the form of a request. */
#pragma once

#include "policy/egress.h"
#include "protocol/network_control.h"

#define EGRESS_MAX_RULES 1024

/*
 * Makes `out` a copy of `rules` with the entries applied, and skips those that are not about rules. The
 * annotations' layer never changes. Returns 0 or -errno, and either way the caller frees `out`.
 */
int egress_rules_change(const struct egress_rules *rules, const struct buffer *entries,
                        struct egress_rules *out, struct error *error);

/* The rule of `layer` that means the same as `rule`, or NULL. */
struct egress_rule *egress_layer_find(const struct egress_layer *layer, const struct egress_rule *rule);
