#include "sentry/net/link.h"

#include "base/loop.h"
#include "sentry/net/broker_client.h"
#include "sentry/net/interfaces.h"
#include "sentry/net/net.h"
#include "sentry/net/packet.h"
#include "sentry/net/relay.h"
#include "sentry/net/unix.h"

#define DESCRIPTION_LIFETIME SECOND
#define LONGEST_DRAIN (3 * SECOND)

static const struct {
    const struct transport *transport;
    int (*expose)(struct inet_socket *inet);
} links[LINK_KINDS] = {
    [LINK_PACKET] = {&packet_transport, packet_expose},
    [LINK_RELAY] = {&relay_transport, mirror_expose},
    [LINK_OUTWARD] = {&relay_transport, NULL},
};

static enum link_kind current;
static unsigned first_unprivileged_port = IPPORT_RESERVED;
static int64_t described_until;

int net_init(int broker_channel, bool host_sockets)
{
    broker_client_init(broker_channel);
    unix_allow_host_sockets(host_sockets);
    return 0;
}

/* It only has to end the loop's wait. */
static void drain_expired(struct timer *timer)
{
}

bool net_is_drained(void)
{
    static struct timer patience = {.expire = drain_expired};
    if (!patience.deadline)
        loop_arm(&patience, clock_now() + LONGEST_DRAIN);
    return !patience.armed || (packet_is_drained() && !unix_has_host_connections());
}

/* A link has appeared under sockets that were bound without one. One that cannot be exposed stays local. */
static void expose_all(struct loop_job *job)
{
    list_for_each (socket, &socket_list, struct socket, link) {
        bool inet = socket->family == AF_INET || socket->family == AF_INET6;
        if (inet && !inet_from(socket)->mirror && (socket->listening || inet_from(socket)->port_chosen) &&
            !inet_from(socket)->connected)
            link_expose(inet_from(socket));
    }
}

void link_discover(void)
{
    static struct network_description description;
    static struct loop_job late_exposure = {.run = expose_all};
    if (described_until == TIME_NEVER || described_until > clock_now() || packet_counters())
        return;
    bool first = !described_until;
    int err = broker_describe(&description);
    described_until = !err && description.final ? TIME_NEVER : clock_now() + DESCRIPTION_LIFETIME;
    if (err)
        return;
    if (!first && current != description.link)
        loop_defer(&late_exposure);
    current = description.link;
    first_unprivileged_port = description.first_unprivileged_port;
    interfaces_set(&description.layout);
    packet_choose_wire(description.wire);
}

unsigned link_first_unprivileged_port(void)
{
    link_discover();
    return first_unprivileged_port;
}

bool link_is_shared(void)
{
    return current == LINK_RELAY || current == LINK_OUTWARD;
}

const struct transport *link_route(const struct ip_endpoint *destination, bool answered)
{
    link_discover();
    if (!interfaces_is_local(&destination->address))
        return links[current].transport;
    bool resolver = current == LINK_PACKET && destination->port == DNS_PORT &&
                    ip_address_is_loopback(&destination->address);
    /* An outward link's own addresses are made up, and lead nowhere outside. */
    if (current == LINK_OUTWARD && !ip_address_is_loopback(&destination->address) &&
        destination->port != DNS_PORT)
        return &loopback_transport;
    return !answered && (link_is_shared() || resolver) ? &relay_transport : &loopback_transport;
}

int link_expose(struct inet_socket *inet)
{
    link_discover();
    return links[current].expose ? links[current].expose(inet) : 0;
}
