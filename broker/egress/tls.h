/*
 * Parses a TLS client's stream up to its last cleartext ClientHello, and finds the server name (SNI) in each.
 */
#pragma once

#include "broker/egress/finding.h"

/* A record's header, a ServerHello's type, length and version, and its random. */
#define TLS_REPLY_BYTES (5 + 6 + 32)

enum tls_stage {
    TLS_FIRST_HELLO,
    TLS_AWAITING_SERVER,
    TLS_SECOND_HELLO, /* the server has asked for it */
    TLS_SETTLED,
};

/* Zeroed, it is at the start of a connection. */
struct tls_client {
    enum tls_stage stage;
    uint64_t record_left;
    uint8_t reply[TLS_REPLY_BYTES];
    size_t reply_size;
};

/* Whether the first bytes of a connection are TLS or SSL: 1, 0, or -1 if it takes more to tell. */
int tls_recognise(struct reader bytes);
struct finding tls_next(struct tls_client *client, struct reader bytes);
/* Takes each of the server's bytes once, in order. */
void tls_observe_server(struct tls_client *client, struct reader bytes);
