/* Applies the rules to each contact that the sentry asks for, and records it. */
#pragma once

#include "broker/egress/finding.h"
#include "protocol/audit_record.h"

/* A connection, or the datagrams between one socket and one peer. */
struct contact {
    int pid;
    enum audit_action protocol;
    struct ip_endpoint remote;
    char name[EGRESS_NAME_BYTES]; /* that led there, or nothing */
    bool by_name;                 /* it would be refused without that name, and so is inspected */
    bool inbound;                 /* the peer began it, so that no rule applies */
    bool open;
    uint64_t sent, received;
};

/* Keeps the policy. Returns 0 or -errno. */
int gate_init(const struct policy *policy, struct error *error);
const struct egress_rules *gate_rules(void);
/* A sealed gate stands for no network at all, and is what there is at first. */
void gate_seal(bool sealed);
bool gate_is_sealed(void);

/* Takes the first three fields and fills in the next two. Returns 0, or the -errno of a recorded refusal. */
int gate_admit(struct contact *contact);
/* Whether a contact that is allowed by name may go on after this finding. Records a refusal. */
bool gate_admit_finding(const struct contact *contact, const struct finding *finding);

/* Records the contact's start, or with an errno its failure to start. */
void gate_note_start(struct contact *contact, int error);
/* Records its end, if it is open. */
void gate_note_end(struct contact *contact);

/* The address in its own version's spelling. */
void gate_print_address(struct buffer *out, const struct ip_address *address);
