/*
 * What crosses between csbx-proxy and the other processes. The broker starts the proxy with one
 * SOCK_SEQPACKET channel, as descriptor PROXY_CHANNEL. It sends orders, each with a descriptor, and gets
 * reports, which it distrusts. A secret's value never travels on that channel: the command that read it
 * writes it into a socket pair, and the broker passes the other end on unread.
 */
#pragma once

#include "base/error.h"
#include "base/net/address.h"
#include "protocol/audit_actor.h"

#define PROXY_PROGRAM "csbx-proxy"
#define PROXY_CHANNEL 3

/* Room for a host name and its NUL. */
#define PROXY_NAME_BYTES 254
#define PROXY_MAX_EARLY_BYTES (64 * KIB)
#define PROXY_MAX_CONNECTIONS 1024

enum proxy_order_kind {
    /* A memfd of PEM: the certificates that the caller trusts. It comes first. */
    PROXY_ROOTS,
    /*
     * A memfd of strings, each with its NUL: the rules of --secret, then an empty string before each layer of
     * rules of --allow-http. The first such order fixes the authority's hosts, and is answered by
     * PROXY_READY.
     */
    PROXY_RULES,
    /*
     * A stream socket that leads to the server. On it wait the `early_size` bytes that the broker has read
     * from the guest already, with the guest's socket attached.
     */
    PROXY_CONNECTION,
    /* A SOCK_SEQPACKET socket on which a proxy_secret waits. It is answered there with a `struct error`. */
    PROXY_SECRET,
};

struct proxy_order {
    enum proxy_order_kind kind;
    /* Of a connection */
    struct audit_actor actor;
    struct ip_endpoint server;
    char name[PROXY_NAME_BYTES]; /* the host that the guest asked for; empty if it asked for the address */
    bool tls;
    bool is_local; /* the server is on the loopback under that name, and is no guest */
    uint32_t early_size;
};

/* The comments name the strings that follow a report. */
enum proxy_report_kind {
    PROXY_READY,    /* the authority's certificate, as PEM */
    PROXY_WARNING,  /* a line for the user; in place of PROXY_READY, why the proxy cannot start */
    PROXY_REQUEST,  /* as in an audit record: its subject, its detail, the method and the path */
    PROXY_REFUSAL,  /* its subject and its detail, as are the next two */
    PROXY_USE,      /* of a secret */
    PROXY_ROTATION, /* of a secret */
};

#define PROXY_REPORT_STRINGS 4

struct proxy_report {
    uint32_t kind;
    struct audit_actor actor;
    uint16_t status;
    uint16_t by_http_rule; /* of a refusal: the host is under --allow-http, and not only under --secret */
    uint64_t sent, received;
    char strings[128 * KIB]; /* each with its NUL; the message ends with the last */
};

#define SECRET_MIN_BYTES 4
#define SECRET_MAX_BYTES (16 * KIB)
#define SECRETS_MAX 32

/* Its strings end with a NUL. */
struct proxy_secret {
    char rule[2 * PROXY_NAME_BYTES];     /* NAME, and perhaps one of its @HOST */
    char stand_in[SECRET_MAX_BYTES + 1]; /* empty in a rotation, which keeps the stand-in */
    char value[SECRET_MAX_BYTES + 1];
};
