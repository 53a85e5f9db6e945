/*
 * The rules of --allow-net, and what they allow. Nothing here touches the network. docs/egress.md has the
 * model.
 */
#pragma once

#include "policy/policy.h"
#include "sentry/net/tcpip/address.h"

/* Room for a host name in its plain form: lower case, no final dot, and a NUL. */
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
    unsigned bits; /* that count of the 128, so an IPv4 prefix has 96 more than it is written with */
    uint16_t port; /* 0 for all */
};

/* egress_rule.c */

/* Returns 0 or -EINVAL. The message quotes the rule, and leaves it to the caller to say where it stood. */
int egress_rule_parse(const char *text, struct egress_rule *out, struct error *error);
int egress_rule_check(const char *text, struct error *error);
/* Puts a host name into its plain form. False if it is none, as an address is not. */
bool egress_name_parse(const char *text, size_t length, char out[EGRESS_NAME_BYTES]);
/* An address of either version, without brackets. */
bool egress_address_parse(const char *text, struct ip_address *out);
/* A decimal number up to `most`, and nothing else. Returns it or -1. */
int egress_number_parse(const char *text, size_t length, int most);
