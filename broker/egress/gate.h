/*
 * The egress gate: applies the rules of --allow-net (policy/egress.h) to each destination that the sentry
 * asks for, and records the decision in the audit log.
 */
#pragma once

#include "broker/egress/finding.h"
#include "protocol/audit_actor.h"
#include "protocol/audit_record.h"

/* A connection, or the datagrams between one socket and one peer. */
struct contact {
    struct audit_actor actor;
    enum audit_action protocol;
    struct ip_endpoint remote;
    char name[EGRESS_NAME_BYTES];      /* the name that resolved to the address, or empty */
    bool by_name;                      /* allowed only through that name, so its traffic is inspected */
    bool tunnelled;                    /* it goes through the proxy of --proxy */
    bool inbound;                      /* the peer initiated it, so no rule applies */
    uint32_t publication;              /* the id of the published port by which it came in, or 0 */
    char requested[EGRESS_NAME_BYTES]; /* the host that its last hello or request named, or empty */
    bool requested_others;             /* an earlier one named another */
    bool proxied;                      /* its bytes come from csbx-proxy (interception.h) */
    bool open;
    uint64_t sent, received;
};

/* Keeps the policy. Returns 0 or -errno. */
int gate_init(const struct policy *policy, struct error *error);
const struct egress_rules *gate_rules(void);
/* Puts `*rules` in force, and leaves the former ones there. */
void gate_swap_rules(struct egress_rules *rules);
/* A sealed gate refuses everything, as for a sandbox without a network. The gate starts sealed. */
void gate_seal(bool sealed);
bool gate_is_sealed(void);

/*
 * Decides on a contact from its first three fields, and sets `name`, `by_name` and `tunnelled`. Returns 0, or
 * the -errno of a recorded refusal.
 */
int gate_admit(struct contact *contact);
/* Whether the rules allow that host at the endpoint. It records nothing. */
bool gate_allows_name(const struct ip_endpoint *endpoint, const char *name);
/* Whether a contact that is allowed by name may go on after this finding. Records a refusal. */
bool gate_admit_finding(struct contact *contact, const struct finding *finding);
/* Whether a contact may go on now that the rules or the published ports have changed. Records a refusal. */
bool gate_readmit(const struct contact *contact);

/* Records the contact's start, or with an errno its failure to start. */
void gate_note_start(struct contact *contact, int error);
/* Counts bytes that have passed. */
void gate_note_traffic(struct contact *contact, size_t sent, size_t received);
/* Records its end, if it is open. */
void gate_note_end(struct contact *contact);
