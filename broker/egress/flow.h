/*
 * A flow is a socket that the broker holds for a guest on a guarded link, that is, one whose traffic the
 * broker checks. The sentry never gets the host's socket: it has a handle and one end of a Unix socket pair,
 * and the broker copies between the two. protocol/network_requests.h describes what the pair carries.
 */
#pragma once

#include "base/loop.h"
#include "base/map.h"
#include "protocol/network_requests.h"

#define FLOWS_MAX 4096

struct contact;
struct flow;

struct flow_ops {
    void (*inner_ready)(struct loop_watch *watch, uint32_t events); /* may be NULL, as may the next */
    void (*outer_ready)(struct loop_watch *watch, uint32_t events);
    /* Ends it at once, and calls flow_destroy(). */
    void (*destroy)(struct flow *flow);

    /*
     * The remaining operations may be NULL. release() runs when the sentry drops its handle, and destroys the
     * flow once its data is out.
     */
    void (*release)(struct flow *flow, bool abort);
    /* Returns the sentry's end of a new flow, or -errno. */
    int (*accept)(struct flow *flow, struct network_reply *reply);
    /* Returns 0 or -errno. */
    int (*send)(struct flow *flow, struct audit_actor actor);
    /* Ends whatever the rules or the published ports no longer admit. It may destroy the flow. */
    void (*review)(struct flow *flow);
};

/* The first member of each kind of flow's own structure. */
struct flow {
    const struct flow_ops *ops;
    struct loop_watch inner, outer; /* the broker's end of the pair; the host's socket, or -1 */
    uint32_t handle;                /* 0 once it is released */
    int error;                      /* for NETWORK_TAKE_ERROR */
    struct map_node node;
    struct list link;
};

/* An outward link accepts only what published.h lets in, and shows the addresses of virtual_interface.h. */
void flows_init(bool outward);
bool flows_are_outward(void);

/*
 * Makes a zeroed structure of `size` bytes with a pair of `type`, and puts its handle in the reply. Returns
 * the sentry's end, or -errno.
 */
int flow_create(size_t size, const struct flow_ops *ops, int type, struct network_reply *reply,
                struct flow **out);
/* Takes over `fd`, which may be an errno, and watches it for `events`. Returns 0 or -errno. */
int flow_attach(struct flow *flow, int fd, uint32_t events);
/* Closes the host's socket, if there is one. */
void flow_detach(struct flow *flow);
void flow_destroy(struct flow *flow);
/* Tells the sentry that a connection is established, or that one is waiting to be accepted. */
void flow_signal(struct flow *flow);

/* Opens the host socket for a request, ignoring its unsafe options. Returns the socket or -errno. */
int flow_open_host(struct network_request request);
/* The local endpoint of a host socket, as the guest is to see it. */
struct ip_endpoint flow_local_endpoint(int fd);

/* Answers a request about a handle. Returns 0, a descriptor for NETWORK_ACCEPT, or -errno. */
int flows_answer(const struct network_request *request, struct network_status *status);
/* A closed connection is being reset with so many of the guest's bytes undelivered. */
void flows_note_abandoned(size_t bytes);
/* Call when the rules or the published ports have changed. */
void flows_review(void);
/* Releases every flow, as the sentry would. */
void flows_release_all(void);
bool flows_remain(void);
/* Whether one of the flows' host sockets, a listener say, has this port of its own. */
bool flows_have_local_port(uint16_t port);
/* Returns how many bytes have been abandoned since flows_release_all(). */
uint64_t flows_destroy_all(void);

/* Each returns the sentry's end of a new flow, or -errno. */

/* stream_setup.c */
int stream_connect(const struct network_request *request, struct network_reply *reply);
/* Takes over `fd`, a connection that has come in. */
int stream_adopt(int fd, const struct contact *contact, struct network_reply *reply);
/* listener.c, for TCP sockets that are bound or listen */
int listener_open(const struct network_request *request, struct network_reply *reply);
/* datagrams.c */
int datagrams_open(const struct network_request *request, struct network_reply *reply);
/* resolver_stream.c, for a connection that the resolver takes */
int resolver_stream_open(const struct network_request *request, struct network_reply *reply);
