/*
 * The broker's handle on csbx-proxy (proxy/), which runs only for a sandbox with --secret or --allow-http. It
 * is the broker's child, so it lies in the sandbox's cgroup and ends with it. The broker sends it orders and
 * checks its reports (protocol/proxy_messages.h). If it dies, the sandbox ends.
 */
#pragma once

#include "broker/egress/meter.h"
#include "broker/setup.h"
#include "protocol/proxy_messages.h"

/*
 * Starts it if `setup->proxy` names the program, waits for its authority, and completes `setup->proxy.plan`.
 * Appends to `kept` the descriptors that have to stay open. Returns 0 or -errno, as do the next two.
 */
int proxy_prepare(struct sandbox_setup *setup, struct buffer *kept, struct error *error);
int proxy_start(struct error *error);
/* Passes on the socket of a CONTROL_SECRET request, unread. */
int proxy_pass_secret(int socket, struct error *error);
/* Call once the flows have ended, to take the last reports. */
void proxy_finish(void);

bool proxy_is_running(void);
/* Whether a rule of --secret passes `test` for the destination. */
struct egress_rule;
struct egress_destination;
bool proxy_has_secret(bool (*test)(const struct egress_rule *rule,
                                   const struct egress_destination *destination),
                      const struct egress_destination *destination);

/*
 * Gives it a connection: a copy of the socket `guest`, and the `early` bytes that were read from that.
 * Returns the socket that takes the guest's place, or -errno. After -EAGAIN, `waiter` is woken to try again.
 */
int proxy_connect(const struct proxy_order *order, int guest, const void *early, struct meter_waiter *waiter);
