/* The proxy's copy of the rules of --secret and --allow-http, as the broker last sent them. */
#pragma once

#include "base/buffer.h"
#include "policy/secret_rule.h"

struct proxy_rules {
    struct buffer text;    /* which the rules borrow from */
    struct buffer secrets; /* of struct secret_rule */
    struct egress_rules http;
};

extern struct proxy_rules proxy_rules;

/* Replaces them by those in `text` (see PROXY_RULES), which it takes over. Returns 0 or -errno. */
int proxy_rules_load(struct buffer *text, struct error *error);
