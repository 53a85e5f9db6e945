#include "broker/egress/gate.h"

#include <errno.h>

#include "broker/audit/sink.h"
#include "broker/control/steps.h"
#include "broker/egress/dns_allowlist.h"
#include "broker/egress/interception.h"
#include "broker/egress/meter.h"
#include "broker/egress/published.h"
#include "broker/egress/routing.h"
#include "broker/limits/lifetime.h"
#include "broker/net/survey.h"
#include "policy/http_rule.h"

#define TEXT_BYTES 512

static struct egress_rules rules;
static bool sealed = true;

int gate_init(const struct policy *policy, struct error *error)
{
    meter_init(&policy->ceilings);
    return egress_rules_parse(&policy->network, &rules, error);
}

const struct egress_rules *gate_rules(void)
{
    return &rules;
}

void gate_swap_rules(struct egress_rules *others)
{
    struct egress_rules former = rules;
    rules = *others;
    *others = former;
}

void gate_seal(bool seal)
{
    sealed = seal;
}

bool gate_is_sealed(void)
{
    return sealed;
}

/* Formats a destination as a rule would spell it: by `name`, unless that is empty. */
static struct buffer spell(const char *name, const struct ip_endpoint *endpoint)
{
    struct buffer text = BUFFER_INIT(TEXT_BYTES);
    egress_destination_print(&text, name, endpoint);
    return text;
}

static void refuse(const struct contact *contact, enum audit_rule rule, const char *name, const char *why)
{
    AUTO_BUFFER struct buffer subject = spell(name, &contact->remote);
    audit_sink_refusal(contact->actor, rule, contact->protocol, buffer_text(&subject), why);
}

/* Finding out whether the address is the host's own takes a netlink request, so that is checked last. */
static const char *judge(const struct ip_endpoint *endpoint, const char *name)
{
    struct egress_destination destination = {*endpoint, name, .own = true,
                                             .unresolved = routing_is_placeholder(&endpoint->address)};
    /* Any name could be another for the proxy's own machine, so at least the proxy's port stays closed there.
     */
    if (destination.unresolved) {
        destination.own = endpoint->port == routing_proxy()->url.endpoint.port;
        return egress_refusal(&rules, &destination);
    }
    const char *refusal = egress_refusal(&rules, &destination);
    destination.own = false;
    if (!refusal || egress_refusal(&rules, &destination))
        return refusal;
    return network_is_own_address(&endpoint->address) ? refusal : NULL;
}

/* Sets the contact's name to one that allows it or, failing that, to any that resolved to its address. */
static const char *judge_contact(struct contact *contact)
{
    const char *refusal = judge(&contact->remote, NULL);
    contact->by_name = refusal;
    for (struct dns_allowlist_entry *entry = NULL;
         (entry = dns_allowlist_next(&contact->remote.address, entry));) {
        memcpy(contact->name, entry->name, sizeof(contact->name));
        if (refusal)
            refusal = judge(&contact->remote, entry->name);
        if (!refusal) {
            dns_allowlist_note_use(entry);
            break;
        }
    }
    return routing_is_placeholder(&contact->remote.address) && !contact->name[0]
               ? "it stands for no allowed name"
               : refusal;
}

static void refuse_destination(const struct contact *contact, const char *refusal)
{
    const struct ip_address *address = &contact->remote.address;
    if (!contact->name[0] || !egress_closed_range(address).what || routing_is_placeholder(address))
        return refuse(contact, AUDIT_ALLOW_NET, contact->name, refusal);
    /* No rule about the name would help. */
    AUTO_BUFFER struct buffer why = BUFFER_INIT(TEXT_BYTES);
    buffer_printf(&why, "%s leads to %s", contact->name, egress_closed_range(address).what);
    refuse(contact, AUDIT_ALLOW_NET, "", buffer_text(&why));
}

/* Sets `tunnelled`. Returns why --proxy leaves no way to the destination, whatever the rules say, or NULL. */
static const char *choose_route(struct contact *contact)
{
    contact->tunnelled = routing_takes_proxy(contact->name, &contact->remote);
    if (routing_is_proxy_itself(contact->name, &contact->remote))
        return "it is the proxy itself";
    return contact->tunnelled && contact->protocol != AUDIT_TCP ? "the proxy carries only TCP" : NULL;
}

int gate_admit(struct contact *contact)
{
    bool loopback = ip_address_is_loopback(&contact->remote.address);
    if (sealed && loopback && !rules.layer_count)
        return -ECONNREFUSED;
    const char *refusal = sealed ? "the sandbox has no network" : judge_contact(contact);
    const char *obstacle = sealed ? NULL : choose_route(contact);
    if (obstacle)
        refuse(contact, AUDIT_PROXY, contact->name, obstacle);
    else if (refusal)
        refuse_destination(contact, refusal);
    if (obstacle || refusal) {
        /*
         * The guest takes the loopback for its own, so the refusal looks like a port on which nobody listens.
         */
        if (loopback)
            return -ECONNREFUSED;
        return sealed ? -ENETUNREACH : -EACCES;
    }
    if (contact->protocol != AUDIT_TCP && interception_is_required(contact)) {
        refuse(contact, AUDIT_ALLOW_HTTP, contact->name, "it is neither HTTP nor HTTPS");
        return -EACCES;
    }
    if (meter_take_connection())
        return 0;
    refuse(contact, AUDIT_NET_CONNECTIONS, contact->name, "too many new connections in a second");
    return -EACCES;
}

bool gate_allows_name(const struct ip_endpoint *endpoint, const char *name)
{
    return !egress_refusal(
        &rules, &(struct egress_destination){*endpoint, name,
                                             .unresolved = routing_is_placeholder(&endpoint->address)});
}

bool gate_admit_finding(struct contact *contact, const struct finding *finding)
{
    if (finding->fault) {
        /* Of the rules that lift the inspection, only a /0 is open to a name that the proxy resolves. */
        if (routing_is_placeholder(&contact->remote.address))
            refuse(contact, AUDIT_PROXY, contact->name, finding->fault);
        else
            refuse(contact, AUDIT_ALLOW_NET, "", finding->fault);
        return false;
    }
    struct contact asked = *contact;
    if (finding->port)
        asked.remote.port = finding->port;
    if (!finding->name[0])
        return true;
    struct egress_destination host = {asked.remote, .name = finding->name};
    if (!contact->proxied && http_rules_restrict(&rules, &host)) {
        refuse(&asked, AUDIT_ALLOW_HTTP, finding->name, "named on a connection to another host");
        return false;
    }
    if (gate_allows_name(&asked.remote, finding->name)) {
        contact->requested_others |= finding->port && finding->port != contact->remote.port;
        contact->requested_others |= contact->requested[0] && strcmp(contact->requested, finding->name) != 0;
        memcpy(contact->requested, finding->name, sizeof(contact->requested));
        return true;
    }
    AUTO_BUFFER struct buffer why = BUFFER_INIT(TEXT_BYTES);
    buffer_printf(&why, "named in a request to an address of %s", contact->name);
    refuse(&asked, AUDIT_ALLOW_NET, finding->name, buffer_text(&why));
    return false;
}

/*
 * Inspection cannot begin in the middle of a connection, so one that an address rule admitted needs such a
 * rule still. Only the last host that a connection has named is known, so one that has named several does
 * too.
 */
static bool is_still_allowed(const struct contact *contact)
{
    if (!judge(&contact->remote, NULL))
        return true;
    if (!contact->by_name || contact->requested_others ||
        (contact->requested[0] && !gate_allows_name(&contact->remote, contact->requested)))
        return false;
    struct contact copy = *contact;
    return !judge(&contact->remote, contact->name) || !judge_contact(&copy);
}

bool gate_readmit(const struct contact *contact)
{
    if (contact->inbound)
        return !contact->publication || published_exists(contact->publication);
    bool has_bypassed_proxy = contact->sent && !contact->proxied && interception_is_required(contact);
    if (is_still_allowed(contact) && !has_bypassed_proxy)
        return true;
    refuse(contact, AUDIT_ALLOW_NET, contact->requested[0] ? contact->requested : contact->name,
           "its rule was revoked");
    return false;
}

static const char *name_of(const struct contact *contact)
{
    return contact->inbound ? "(inbound)" : contact->name;
}

void gate_note_start(struct contact *contact, int error)
{
    AUTO_BUFFER struct buffer address = spell("", &contact->remote);
    bool outward = contact->protocol == AUDIT_TCP && !contact->inbound &&
                   !ip_address_is_loopback(&contact->remote.address);
    audit_sink_add(contact->actor,
                   (struct audit_record){AUDIT_CONNECT, contact->protocol,
                                         outward ? routing_hint() : AUDIT_NO_RULE, .error = error,
                                         .subject = buffer_text(&address), .detail = name_of(contact)});
    contact->open = !error;
    if (contact->open && contact->inbound)
        lifetime_activity_begin();
}

void gate_note_traffic(struct contact *contact, size_t sent, size_t received)
{
    contact->sent += sent;
    contact->received += received;
    if (contact->actor.step)
        steps_count_traffic(contact->actor.step, sent, received);
}

void gate_note_end(struct contact *contact)
{
    if (!contact->open)
        return;
    AUTO_BUFFER struct buffer address = spell("", &contact->remote);
    audit_sink_disconnect(contact->actor, contact->protocol, buffer_text(&address), name_of(contact),
                          contact->sent, contact->received);
    contact->open = false;
    if (contact->inbound)
        lifetime_activity_end();
}
