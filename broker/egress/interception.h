/*
 * Decides which connections go through csbx-proxy. The guest's first bytes name a host, by TLS's server name
 * or HTTP's Host, or else stand for the address. If a rule of --secret or --allow-http names that host, the
 * proxy is put between the guest and the broker's stream, which goes on inspecting and metering what leaves.
 * All other connections stay end to end, even to an address that such a host shares.
 */
#pragma once

#include "broker/egress/gate.h"
#include "broker/egress/meter.h"

enum interception {
    INTERCEPTION_DIRECT,
    INTERCEPTION_UNDECIDED, /* nothing may be sent yet */
    INTERCEPTION_PROXIED,
    INTERCEPTION_REFUSED, /* and recorded */
};

/* The state of a new connection. */
enum interception interception_begin(const struct contact *contact);

/*
 * Whether only requests that the proxy has judged may go to the contact's address and port: --allow-http
 * covers the address, or covers each allowed name that has resolved to it.
 */
bool interception_is_required(const struct contact *contact);

/* Whether a server may speak first, which none does in HTTP or TLS. Records a refusal. */
bool interception_admit_greeting(const struct contact *contact);

/*
 * Decides from all that the guest has sent on the socket `guest`. For INTERCEPTION_PROXIED the proxy has
 * taken those bytes and a copy of that socket, and `*replacement` is the socket to use instead. `waiter` may
 * be woken to call again.
 */
enum interception interception_decide(const struct contact *contact, struct reader sent, int guest,
                                      struct meter_waiter *waiter, int *replacement);
