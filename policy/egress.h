/*
 * The rules of --allow-net, and what they allow. Nothing here touches the network. docs/egress.md has the
 * model.
 */
#pragma once

#include "base/buffer.h"
#include "base/net/address.h"
#include "policy/policy.h"

/* Room for a host name in canonical form: lower case, no final dot, and a NUL. */
#define EGRESS_NAME_BYTES 254

enum egress_rule_kind {
    EGRESS_HOST,      /* HOST */
    EGRESS_DOMAIN,    /* *.DOMAIN: every name under it, but not DOMAIN itself */
    EGRESS_LOCALHOST, /* 127.0.0.1 and ::1 */
    EGRESS_ADDRESSES, /* an address or a CIDR */
};

struct egress_rule {
    const char *text; /* what it was parsed from */
    enum egress_rule_kind kind;
    char name[EGRESS_NAME_BYTES];
    struct ip_address address;
    unsigned bits;    /* that count of the 128, so an IPv4 prefix has 96 more than it is written with */
    uint16_t port;    /* 0 for all */
    const char *glob; /* a part of `text` in a rule of --allow-http (http_rule.h); otherwise NULL */
};

/* egress_rule.c */

/* Returns 0 or -EINVAL. The message quotes the rule, and leaves it to the caller to say where it stood. */
int egress_rule_parse(const char *text, struct egress_rule *out, struct error *error);
/* The same, but it refuses a rule of --allow-http. */
int egress_rule_check(const char *text, struct error *error);
/* Puts a host name into canonical form. Returns false if it is not a host name, as for an address. */
bool egress_name_parse(const char *text, size_t length, char out[EGRESS_NAME_BYTES]);
/* An address of either version, without brackets. */
bool egress_address_parse(const char *text, struct ip_address *out);
/* A decimal number up to `maximum`, and nothing else. Returns it or -1. */
int egress_number_parse(const char *text, size_t length, int maximum);
/* Appends the address in IPv4 or IPv6 notation, whichever it is. */
void egress_address_print(struct buffer *out, const struct ip_address *address);
/* Appends a destination as a rule would spell it: by `name` unless that is empty, and with a port unless 0.
 */
void egress_destination_print(struct buffer *out, const char *name, const struct ip_endpoint *endpoint);

/* egress_ranges.c */

/* A range of addresses that only a rule inside it opens. */
struct egress_range {
    const char *what; /* as in "a private address"; NULL for an address that is in none */
    unsigned bits;
};

/* The narrowest such range that holds the address. */
struct egress_range egress_closed_range(const struct ip_address *address);
bool egress_is_metadata(const struct ip_address *address);

/* Under --proxy, an address in 240.0.0.0/8 stands for a name that only the proxy resolves. */
#define EGRESS_PLACEHOLDER_NETWORK 240
bool egress_is_placeholder(const struct ip_address *address);

/* egress.c */

struct egress_layer {
    struct egress_rule *rules;
    size_t count;
};

/* A policy's `network`, parsed. It borrows that one's strings, until it is changed (egress_change.h). */
struct egress_rules {
    struct egress_layer layers[POLICY_LAYERS];
    size_t layer_count;
    bool has_owners_layer; /* the first layer is not the annotations' */
    bool owns_texts;
    /*
     * How a server's client narrows the layers: what `denied` covers is refused, unless `excepted` covers it
     * too. In `denied`, a /0 of either version covers both, and looking up names.
     */
    struct egress_layer denied, excepted;
};

/* Returns 0 or -errno. Either way the caller frees `out`. */
int egress_rules_parse(const struct policy_allowance *network, struct egress_rules *out, struct error *error);
void egress_layer_free(struct egress_layer *layer, bool owns_texts);
void egress_rules_free(struct egress_rules *rules);
/* Whether some layer is empty, so that nothing is allowed. */
bool egress_allows_nothing(const struct egress_rules *rules);
/* Whether a name, in canonical form, may be looked up. */
bool egress_resolves(const struct egress_rules *rules, const char *name);

struct egress_destination {
    struct ip_endpoint endpoint; /* port 0 for a ping */
    const char *name;            /* that resolved to it, in canonical form, or NULL */
    bool own;                    /* it is an address of the broker's network namespace */
    bool unresolved; /* only an upstream proxy will know the address, so `endpoint` has just a port */
};

/* Whether the rule covers the destination's port, and its name or its address. */
bool egress_rule_leads_to(const struct egress_rule *rule, const struct egress_destination *destination);
/*
 * The same for a destination whose `name` is the host that a client asks for, or NULL if it asks for the
 * address: a rule for an address does not cover the sites that are served there under names.
 */
bool egress_rule_names(const struct egress_rule *rule, const struct egress_destination *destination);

/* NULL if every layer allows it. Otherwise why not, as in "a private address". */
const char *egress_refusal(const struct egress_rules *rules, const struct egress_destination *destination);
