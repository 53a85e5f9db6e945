/* Makes the TCP connection of a contact that the gate has admitted: directly, or through --proxy (tunnel.h).
 */
#pragma once

#include "base/loop.h"
#include "broker/egress/gate.h"
#include "protocol/network_requests.h"

/* Zeroed, it is idle. */
struct dial {
    struct loop_watch *watch;
    struct tunnel *tunnel;
};

/*
 * Puts a socket into `watch`, which has none, and watches it for input and output, edge-triggered. Its owner
 * closes it, also after a failure. `request` is the guest's, or NULL. Keeps `contact`. Returns 0 or -errno.
 */
int dial_start(struct dial *dial, const struct contact *contact, const struct network_request *request,
               struct loop_watch *watch);
/* Call at each event of the watch, for as long as it returns EINPROGRESS. Then it returns 0 or an errno. */
int dial_advance(struct dial *dial, uint32_t events);
void dial_cancel(struct dial *dial);
