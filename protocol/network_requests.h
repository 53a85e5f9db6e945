/*
 * The requests that the sentry's network stack sends to the broker, over a SOCK_SEQPACKET channel. Each gets
 * one immediate reply, with a descriptor if it asked for one. The only other message is a reply with the
 * sequence number NETWORK_CHANGED, which asks the sentry to fetch the description again.
 *
 * Ordinarily the broker hands an IP socket over and keeps nothing of it. On a guarded link, whose traffic the
 * broker checks, it keeps the socket and returns a handle and one end of a Unix socket pair. A connection's
 * pair carries its bytes, after one byte from the broker that signals the end of an outgoing handshake. A
 * listener's pair carries such a byte when connections arrive. A datagram socket's pair carries messages as
 * base/net/host_datagram.h frames them.
 */
#pragma once

#include "base/net/host_socket.h"
#include "protocol/audit_actor.h"
#include "protocol/guest_socket.h"
#include "protocol/network_layout.h"

#define DNS_PORT 53
#define NETWORK_CHANGED 0
/* How long the peer of a closed connection may take none of the bytes that are still held for it. */
#define DRAIN_STALL_TIMEOUT (60 * SECOND)

enum network_request_kind {
    NETWORK_DESCRIBE,     /* the reply is a network_description */
    NETWORK_TAKE_VETH,    /* a packet socket on the veth */
    NETWORK_BIND,         /* a socket bound to `local` */
    NETWORK_LISTEN,       /* a TCP socket that listens at `local` */
    NETWORK_CONNECT,      /* a socket, bound to what `local` specifies, that is connecting to `remote` */
    NETWORK_BIND_UNIX,    /* a socket of `type`, bound to `name` in the directory whose handle is attached */
    NETWORK_CONNECT_UNIX, /* a socket of `type`, connected to the socket file whose handle is attached */
    NETWORK_LISTEN_UNIX,  /* makes the attached socket, which NETWORK_BIND_UNIX gave, listen */
    NETWORK_FIND_SOURCE,  /* the reply's `local` is where a datagram to `remote` would come from */
    /* These are about `handle`. */
    NETWORK_ABORT,      /* releases it with a reset. On an unguarded link the socket is attached instead. */
    NETWORK_RELEASE,    /* what is in the pair still goes out */
    NETWORK_ACCEPT,     /* a connection of a listener's */
    NETWORK_SEND,       /* the next datagram in the pair */
    NETWORK_SET_OPTION, /* `option` */
    NETWORK_TAKE_ERROR, /* the reply's error is the connection's */
    NETWORK_MEASURE,    /* fills in the network_status */
    NETWORK_JOIN_GROUP, /* `remote`, on `device`. The socket is attached as for NETWORK_ABORT. */
    NETWORK_LEAVE_GROUP,
    /* These keep the host's stack from answering on the veth for the TCP port of `local`. */
    NETWORK_RESERVE_PORT, /* a socket that occupies the port, and drops all that comes */
    NETWORK_DIVERT_PORT,  /* leaves the port free for a listener's mirror */
    NETWORK_RESTORE_PORT, /* undoes that */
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
    struct audit_actor actor; /* the guest that the request is for, for the audit log */
    uint32_t handle;
    struct host_option option;
    char name[GUEST_SOCKET_NAME_BYTES];
};

struct network_reply {
    uint32_t sequence;
    int32_t error;   /* 0 or -errno */
    uint32_t handle; /* 0 unless the descriptor is an end of a pair */
    struct ip_endpoint local, remote;
};

/* The reply to all but NETWORK_DESCRIBE. */
struct network_status {
    struct network_reply reply;
    uint32_t unacknowledged;
    struct tcp_info info;
};

enum link_kind {
    LINK_NONE,
    LINK_PACKET,
    LINK_RELAY,
    LINK_OUTWARD, /* a guarded relay that lets in only what the broker publishes */
    LINK_KINDS,
};

struct network_description {
    struct network_reply reply;
    uint32_t link;
    uint32_t veth_index; /* the interface that LINK_PACKET takes */
    uint32_t first_unprivileged_port;
    bool publishes; /* on LINK_OUTWARD: listeners are to be reported with NETWORK_LISTEN */
    bool final;     /* the description will not change */
    struct net_layout layout;
};
