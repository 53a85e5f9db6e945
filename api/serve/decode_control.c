#include <errno.h>
#include <string.h>

#include "api/serve/decode.h"

#define MAX_NETWORK_RULES 1000
#define MAX_HOST_MASK_BYTES 256

int64_t decode_timeout(struct json seconds)
{
    int64_t timeout = json_present(seconds) ? json_signed(seconds, 0, INT32_MAX) * SECOND : DEFAULT_TIMEOUT;
    return MIN(MAX(timeout, MILLISECOND), MAX_TIMEOUT);
}

static bool boolean_or(struct json value, bool absent)
{
    return json_present(value) ? json_boolean(value) : absent;
}

void decode_check_variables(struct json object)
{
    json_for_each (member, object, JSON_OBJECT) {
        json_string(member);
        if (!*json_key(member) || strchr(json_key(member), '='))
            json_fail(member, "a variable's name cannot be empty or have a '='");
    }
}

static void decode_rules(struct json list, bool takes_names, struct buffer *out)
{
    if (json_count(list) > MAX_NETWORK_RULES)
        json_fail(list, "has more than %d entries", MAX_NETWORK_RULES);
    json_for_each (item, list, JSON_ARRAY) {
        struct egress_rule rule;
        struct error error;
        const char *text = json_string(item);
        if (egress_rule_parse(text, &rule, &error))
            json_fail(item, "%s", error.text);
        else if (!takes_names && rule.kind != EGRESS_ADDRESSES)
            json_fail(item, "is not an address or a CIDR; deny 0.0.0.0/0, and allow names");
        buffer_append(out, &text, sizeof(text));
    }
}

static void decode_network(struct json lists, struct json allows_internet, struct network_spec *out)
{
    static const char *const everything = "0.0.0.0/0";
    *out = (struct network_spec){BUFFER_INIT(MIB), BUFFER_INIT(MIB)};
    decode_rules(json_member(lists, "denyOut"), false, &out->denied);
    decode_rules(json_member(lists, "allowOut"), true, &out->excepted);
    if (!boolean_or(allows_internet, true))
        buffer_append(&out->denied, &everything, sizeof(everything));
    if (out->denied.failed || out->excepted.failed)
        json_fail_memory(lists.document);
}

void network_spec_free(struct network_spec *spec)
{
    buffer_free(&spec->denied);
    buffer_free(&spec->excepted);
}

/* Ignoring one of these would leave the client counting on what it did not get. */
static int refuse(struct json object, const char *key, const char *instead)
{
    struct json value = json_member(object, key);
    if (json_result(object.document) || json_is_blank(value))
        return json_result(object.document);
    return error_set(object.document->error, ENOSYS, "csbx serve does not support %s: %s", key, instead);
}

static int refuse_in_network(struct json network)
{
    return refuse(network, "egressProxy", "the operator can give --proxy")
               ?: refuse(network, "rules", "the operator can give --secret");
}

int decode_network_update(struct json body, struct network_spec *out)
{
    decode_network(body, json_member(body, "allow_internet_access"), out);
    return refuse_in_network(body);
}

static const char *decode_host_mask(struct json value)
{
    const char *mask = json_string(value);
    for (const char *at = mask; *at; at++)
        if (*at <= ' ' || *at > '~' || at - mask >= MAX_HOST_MASK_BYTES)
            json_fail(value, "is not a host's name");
    return mask;
}

int decode_sandbox(struct json body, struct sandbox_spec *out)
{
    struct json network = json_member(body, "network"), resume = json_member(body, "autoResume");
    *out = (struct sandbox_spec){
        .template = json_string(json_require(json_member(body, "templateID"))),
        .timeout = decode_timeout(json_member(body, "timeout")),
        .auto_pause = json_boolean(json_member(body, "autoPause")),
        .pause_keeps_memory = boolean_or(json_member(body, "autoPauseMemory"), true),
        .auto_resume = json_boolean(json_member(resume, "enabled")),
        .is_public = boolean_or(json_member(network, "allowPublicTraffic"), true),
        .host_mask = decode_host_mask(json_member(network, "maskRequestHost")),
        .metadata = json_member(body, "metadata"),
        .variables = json_member(body, "envVars"),
    };
    json_for_each (member, out->metadata, JSON_OBJECT)
        json_string(member);
    decode_check_variables(out->variables);
    decode_network(network, json_member(body, "allow_internet_access"), &out->network);
    if (out->auto_resume && !out->pause_keeps_memory)
        json_fail(resume, "cannot go with a pause that keeps only the files");
    return refuse_in_network(network)
               ?: refuse(body, "volumeMounts", "the operator can give --ro, --rw or --cow")
                  ?: refuse(body, "iam", "the operator can give --secret");
}
