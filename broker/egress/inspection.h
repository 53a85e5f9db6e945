/* Tells a connection's protocol by what the guest sends first, and finds the hosts that TLS and HTTP name. */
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

/* `bytes` are those that are not done with: at least one, and at most FINDING_MAX_BYTES. */
struct finding inspection_next(struct inspection *inspection, struct reader bytes);
/* Takes each of the server's bytes once, in order. They may let waiting ones go on. */
void inspection_observe_server(struct inspection *inspection, struct reader bytes);
/* NULL, or why a datagram could name a host unseen. */
const char *inspection_datagram_fault(uint16_t port, struct reader payload);
