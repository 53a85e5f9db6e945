/*
 * Connections that come in on an outward link: by a port of --publish, or as a socket that the library hands
 * over (sandbox_dial()). The command line binds a published port, so the broker needs neither the host's
 * network namespace nor a capability for it.
 *
 * The sentry reports each listener of a guest's, which is a flow with no host socket. Callers wait in the
 * host's backlog until the sentry accepts them, and are reset if no guest listens on their port.
 */
#pragma once

#include "policy/published_port.h"
#include "protocol/network_requests.h"

/* Both take over `*fd` on success, and return 0 or -errno. */
int published_add(int *fd, uint16_t guest_port, struct error *error);
int published_dial(int *fd, uint16_t guest_port, struct error *error);

/* Returns the id of the published port that `wanted` stands for, or 0. Its `guest` may be 0, for any. */
uint32_t published_find(const struct published_port *wanted);
bool published_exists(uint32_t id);
/* Whether that port of the host is published, at whatever address. */
bool published_has_port(uint16_t port);
/* Does nothing if there is no such port. */
void published_remove(uint32_t id);
/* Appends a NETWORK_ENTRY_PORT for each. */
void published_describe(struct buffer *entries);

/* For NETWORK_LISTEN. Returns the sentry's end of a new flow, or -errno. */
int published_listener_open(const struct network_request *request, struct network_reply *reply);
