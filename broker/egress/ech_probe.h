/*
 * Decides whether a TLS hello with the ECH extension may go to a server. Browsers put a decoy into each
 * hello, and by design nobody but the server can tell that from a real one, which hides another hello for any
 * host (RFC 9849). Nor does an allowed name outside prove anything, since a server need not look at it. So
 * the broker asks the server, on connections of its own:
 *
 *   1. It sends a decoy. A server that has keys for ECH must answer with them. Without any, it is safe.
 *   2. It sends a real ECH hello, with the allowed name outside. A server that takes it is not safe.
 *   3. It sends the same with the server's public name outside. If that is taken, the server decrypts only
 * under its public name, and is safe.
 *
 * Whatever else happens counts as not safe. A verdict is kept for the address, the port and the name.
 */
#pragma once

#include "base/list.h"
#include "broker/egress/gate.h"

/* Zero it, and set `done`. */
struct ech_waiter {
    /* Called from the event loop. `fault` is why the hello must not be sent, or NULL. */
    void (*done)(struct ech_waiter *waiter, const char *fault);
    struct ech_probe *probe; /* NULL unless it waits */
    struct list link;
};

/* Returns whether there is a verdict on the contact's server for its `requested` name, and then sets
 * `*fault`. */
bool ech_probe_recall(const struct contact *contact, const char **fault);
/* Has the waiter wait for that verdict. Returns NULL, or a fault if no probe can be made. */
const char *ech_probe_await(struct ech_waiter *waiter, const struct contact *contact);
/* Does nothing if it does not wait. A probe ends with its last waiter. */
void ech_probe_cancel(struct ech_waiter *waiter);
