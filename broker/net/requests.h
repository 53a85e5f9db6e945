/*
 * Answers the sentry's network requests (protocol/network_requests.h). The sentry may be compromised, so each
 * request is validated in full and passes one access check. Nothing here blocks. On a guarded link the
 * sockets stay in broker/egress/.
 */
#pragma once

#include "policy/policy.h"
#include "protocol/network_requests.h"

/* What the bundle and the command line allow. */
struct network_settings {
    bool automatic;
    enum link_kind link; /* unless `automatic` */
    bool host_sockets;
    bool has_writable_bind, in_pod; /* either lets guests reach other sandboxes' Unix sockets */
    bool guarded;                   /* the broker keeps the IP sockets */
    bool outward;                   /* guarded, and guests hold no port of the namespace */
    bool publishes;  /* outward, and connections may come in by way of broker/egress/published.h */
    bool changeable; /* there is a control socket, over which the rules may change */
    const struct policy *policy;
    const struct upstream_proxy *proxy; /* of --proxy, or NULL */
    bool proxy_in_environment;
    bool new_namespace; /* made for this container, and so empty unless an engine fills it */
    bool hosts_namespace;
    bool shared; /* the host's, a pod's, or one that a rootless engine forwards ports into */
    unsigned first_unprivileged_port;
    int fd_directory; /* a handle of the broker's own directory of descriptors in a procfs */
    int proc_net;     /* one of the namespace's /proc/net, if the link may be LINK_PACKET */
};

static inline bool network_may_take_veth(const struct network_settings *settings)
{
    return settings->automatic ? !settings->guarded && !settings->shared : settings->link == LINK_PACKET;
}

/* Call in the container's network namespace. */
void network_requests_init(const struct network_settings *settings);
/* Answers one request from a non-blocking channel. Returns false once the channel has ended. */
bool network_requests_serve(int channel);
