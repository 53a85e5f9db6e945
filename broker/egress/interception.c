#include "broker/egress/interception.h"

#include <errno.h>

#include "broker/audit/sink.h"
#include "broker/egress/dns_allowlist.h"
#include "broker/egress/flow.h"
#include "broker/egress/inspection.h"
#include "broker/egress/published.h"
#include "broker/proxy/process.h"
#include "policy/http_rule.h"

_Static_assert(sizeof((struct finding){0}.name) == PROXY_NAME_BYTES, "an order holds a finding's name");

enum interception interception_begin(const struct contact *contact)
{
    return proxy_is_running() && !contact->inbound ? INTERCEPTION_UNDECIDED : INTERCEPTION_DIRECT;
}

/* `name` may be NULL. */
static struct egress_destination destination_of(const struct contact *contact, const char *name)
{
    return (struct egress_destination){contact->remote, .name = name};
}

bool interception_is_required(const struct contact *contact)
{
    if (!proxy_is_running() || contact->inbound)
        return false;
    struct egress_destination destination = destination_of(contact, NULL);
    if (http_rules_restrict(gate_rules(), &destination))
        return true;
    /* The name by which it was admitted counts even if a flood of lookups has pushed it out of the list. */
    destination.name = contact->name;
    bool restricted = http_rules_restrict(gate_rules(), &destination);
    for (struct dns_allowlist_entry *entry = NULL;
         (entry = dns_allowlist_next(&contact->remote.address, entry));) {
        destination.name = entry->name;
        if (http_rules_restrict(gate_rules(), &destination))
            restricted = true;
        else if (gate_allows_name(&contact->remote, entry->name))
            return false;
    }
    return restricted;
}

/* Whether the host is known to live at the contact's address. */
static bool belongs(const struct contact *contact, const char *name)
{
    if (!name || (!strcmp(name, "localhost") && ip_address_is_loopback(&contact->remote.address)))
        return true;
    for (struct dns_allowlist_entry *entry = NULL;
         (entry = dns_allowlist_next(&contact->remote.address, entry));)
        if (!strcmp(entry->name, name))
            return true;
    return false;
}

static bool is_covered(const struct egress_destination *destination)
{
    const struct egress_rules *rules = gate_rules();
    for (const struct egress_layer *layer = rules->layers; layer < rules->layers + rules->layer_count;
         layer++)
        for (size_t i = 0; i < layer->count; i++)
            if (layer->rules[i].glob && egress_rule_names(&layer->rules[i], destination))
                return true;
    return proxy_has_secret(egress_rule_names, destination);
}

/*
 * A server often answers for its own site whatever name a client gives. So a name that lives elsewhere would
 * get a guest past the proxy to a secret's host, and to what that host has stored.
 */
static bool is_secrets_server(const struct contact *contact)
{
    struct egress_destination destination = destination_of(contact, NULL);
    bool found = proxy_has_secret(egress_rule_leads_to, &destination);
    for (struct dns_allowlist_entry *entry = NULL;
         !found && (entry = dns_allowlist_next(&contact->remote.address, entry));) {
        destination.name = entry->name;
        found = proxy_has_secret(egress_rule_leads_to, &destination);
    }
    return found;
}

static enum interception refuse(const struct contact *contact, enum audit_rule rule, const char *why)
{
    AUTO_BUFFER struct buffer subject = BUFFER_INIT(KIB);
    egress_destination_print(&subject, contact->name, &contact->remote);
    audit_sink_refusal(contact->actor, rule, contact->protocol, buffer_text(&subject), why);
    return INTERCEPTION_REFUSED;
}

bool interception_admit_greeting(const struct contact *contact)
{
    return !interception_is_required(contact) ||
           refuse(contact, AUDIT_ALLOW_HTTP, "it is neither HTTP nor HTTPS") != INTERCEPTION_REFUSED;
}

/* A port of the broker's own leads back to a guest, which would be sent a secret in the clear. */
static bool is_local_server(const struct contact *contact, const char *name)
{
    return ip_address_is_loopback(&contact->remote.address) && belongs(contact, name) &&
           !published_has_port(contact->remote.port) && !flows_have_local_port(contact->remote.port);
}

enum interception interception_decide(const struct contact *contact, struct reader sent, int guest,
                                      struct meter_waiter *waiter, int *replacement)
{
    struct inspection inspection = {0};
    struct finding finding = inspection_next(&inspection, sent);
    bool required = interception_is_required(contact);
    if (!finding.size && !finding.fault && (required || !finding.harmless))
        return INTERCEPTION_UNDECIDED;

    const char *name = finding.name[0] ? finding.name : NULL;
    struct egress_destination destination = destination_of(contact, name);
    bool tls = inspection.protocol == INSPECTED_TLS, is_web = tls || inspection.protocol == INSPECTED_HTTP;
    bool is_for_here = !finding.port || finding.port == contact->remote.port;
    /* The ordinary inspection refuses a name that no rule allows, and says so. */
    if (name && contact->by_name && !gate_allows_name(&contact->remote, name))
        return INTERCEPTION_DIRECT;
    if (!is_web || !is_for_here || !is_covered(&destination) || (required && !belongs(contact, name))) {
        if (required)
            return refuse(contact, AUDIT_ALLOW_HTTP,
                          finding.fault
                              ?: is_web ? "it names another host"
                                        : "it is neither HTTP nor HTTPS");
        if (!belongs(contact, name) && is_secrets_server(contact))
            return refuse(contact, AUDIT_SECRET_RULE, "it names another host");
        return INTERCEPTION_DIRECT;
    }

    struct proxy_order order = {PROXY_CONNECTION,
                                contact->actor,
                                contact->remote,
                                .tls = tls,
                                .is_local = !tls && is_local_server(contact, name),
                                .early_size = (uint32_t)sent.size};
    memcpy(order.name, finding.name, strlen(finding.name));
    *replacement =
        sent.size > PROXY_MAX_EARLY_BYTES ? -E2BIG : proxy_connect(&order, guest, sent.data, waiter);
    if (*replacement >= 0 || *replacement == -EAGAIN)
        return *replacement >= 0 ? INTERCEPTION_PROXIED : INTERCEPTION_UNDECIDED;
    return refuse(contact, required ? AUDIT_ALLOW_HTTP : AUDIT_SECRET_RULE, "the proxy cannot take it");
}
