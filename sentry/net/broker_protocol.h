/*
 * What the netstack asks of the broker, over a SOCK_SEQPACKET channel. Each request gets one reply at once,
 * with a descriptor if it asked for one. The broker keeps nothing of a socket that it has handed over.
 */
#pragma once

#include "sentry/net/layout.h"

#define DNS_PORT 53

enum network_request_kind {
    NETWORK_DESCRIBE,     /* the reply is a network_description */
    NETWORK_TAKE_WIRE,    /* a packet socket on the veth, whose frames the host's stack no longer sees */
    NETWORK_BIND,         /* a socket bound to `local` */
    NETWORK_LISTEN,       /* a TCP socket that listens at `local` */
    NETWORK_CONNECT,      /* a socket, bound to what `local` specifies, that is connecting to `remote` */
    NETWORK_CONNECT_UNIX, /* a socket of `type`, connected to the socket file whose handle is attached */
    NETWORK_REQUEST_KINDS,
};

/* It has no padding. */
struct network_request {
    uint32_t kind, sequence;
    int32_t family, type, protocol;
    uint32_t scope, device; /* interface indexes, or 0 */
    int32_t backlog;
    struct ip_endpoint local, remote;
    uint8_t reuse_address, reuse_port, v6_only, free_bind;
};

struct network_reply {
    uint32_t sequence;
    int32_t error; /* 0 or -errno */
};

enum link_kind {
    LINK_NONE,
    LINK_PACKET,
    LINK_RELAY,
    LINK_KINDS,
};

struct network_description {
    struct network_reply reply;
    uint32_t link;
    uint32_t wire; /* the interface that LINK_PACKET takes */
    uint32_t first_unprivileged_port;
    bool final; /* asking again would tell nothing new */
    struct net_layout layout;
};
