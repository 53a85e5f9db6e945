/*
 * Traffic inspection, for connections that are allowed only by host name. It detects the protocol from the
 * guest's first bytes, and finds the hosts that TLS (SNI) and HTTP (Host) name, so that the gate can check
 * them.
 */
#pragma once

#include "broker/egress/http.h"
#include "broker/egress/tls.h"

enum inspected_protocol {
    INSPECTED_UNKNOWN,
    INSPECTED_TLS,
    INSPECTED_HTTP,
    INSPECTED_OTHER,
};

/* Zeroed, it is at the start of a connection. */
struct inspection {
    enum inspected_protocol protocol;
    struct tls_client tls;
    struct http_client http;
};

/* `bytes` are those not yet consumed: at least one, and at most FINDING_MAX_BYTES. */
struct finding inspection_next(struct inspection *inspection, struct reader bytes);
/* Takes each of the server's bytes once, in order. They may unblock bytes of the guest's that are waiting. */
void inspection_observe_server(struct inspection *inspection, struct reader bytes);
/* Returns why a datagram could name a host that cannot be inspected, or NULL. */
const char *inspection_datagram_fault(uint16_t port, struct reader payload);
