/*
 * The rules of --allow-http: "METHODS HOST[:PORT]/GLOB". They lie in the same lists as the rules of
 * --allow-net, and for lookups and connections they count as such a rule for their host. Beyond that they
 * restrict the host: within a layer, a host that has one gets only the requests that they allow, whatever
 * other rule covers it too. The broker finds the connections concerned, and csbx-proxy judges each request.
 */
#pragma once

#include "policy/egress.h"

#define HTTP_RULE_MAX_BYTES 1024

/* Completes egress_rule_parse() for a text with a space. Returns 0 or -EINVAL. */
int http_rule_parse(const char *text, struct egress_rule *out, struct error *error);
int http_rule_check(const char *text, struct error *error);

/* Whether some layer has a rule on requests that leads to the destination, by its name or its address. */
bool http_rules_restrict(const struct egress_rules *rules, const struct egress_destination *destination);

/*
 * Whether every layer allows a request. `path` is normalised: it has no dot segment, and of its escapes only
 * %25, %2A and the delimiters %2F, %3F, %23 and %3B are left. Servers disagree on what those delimiters and
 * ";" mean, so no wildcard matches them.
 */
bool http_rules_allow(const struct egress_rules *rules, const struct egress_destination *destination,
                      const char *method, const char *path);

/*
 * Appends a path or a glob with its escapes decoded, but for those above, which become upper case. Returns
 * false for an invalid escape, or one for a control character or a backslash.
 */
struct buffer;
bool http_path_decode(const char *text, size_t size, struct buffer *out);
