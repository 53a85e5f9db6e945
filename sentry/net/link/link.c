/* Asks the broker which link to use, and routes each destination to a transport. */
#include "sentry/net/link/link.h"

#include "base/loop.h"
#include "sentry/net/link/broker_client.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/packet.h"
#include "sentry/net/link/relay.h"
#include "sentry/net/net.h"
#include "sentry/net/unix/unix.h"

#define DESCRIPTION_LIFETIME SECOND

static enum link_kind current;
static bool publishes;
static uint32_t veth_interface;
static unsigned first_unprivileged_port = IPPORT_RESERVED;
static int64_t described_until;

int net_init(int broker_channel, bool host_sockets)
{
    broker_client_init(broker_channel);
    unix_allow_host_sockets(host_sockets);
    return 0;
}

/*
 * Exposes the bound sockets after the link has changed. One that cannot be exposed stays reachable only
 * within the sandbox. A datagram socket's mirror is reopened, because on the packet link a mirror has to drop
 * what comes from the veth.
 */
static void expose_all(struct loop_job *job)
{
    list_for_each (socket, &socket_list, struct socket, link) {
        if (socket->family != AF_INET && socket->family != AF_INET6)
            continue;
        struct inet_socket *inet = inet_from(socket);
        if (inet->mirror && socket->type == SOCK_DGRAM)
            mirror_follow_peer(inet);
        else if (!inet->mirror && (socket->listening || inet->port_chosen) && !inet->connected)
            link_expose(inet);
    }
}

static void discover_again(struct loop_job *job)
{
    described_until = clock_now();
    link_discover();
}

void link_discover(void)
{
    static struct network_description description;
    static struct loop_job late_exposure = {.run = expose_all}, rediscovery = {.run = discover_again};
    if (described_until == TIME_NEVER || described_until > clock_now())
        return;
    bool first = !described_until;
    int err = broker_describe(&description);
    described_until = !err && description.final ? TIME_NEVER : clock_now() + DESCRIPTION_LIFETIME;
    if (err)
        return;
    if (!first && current != description.link)
        loop_defer(&late_exposure);
    if (current != LINK_PACKET && description.link == LINK_PACKET)
        broker_client_watch_changes(&rediscovery);
    current = description.link;
    publishes = description.publishes;
    veth_interface = current == LINK_PACKET ? description.veth_index : 0;
    first_unprivileged_port = description.first_unprivileged_port;
    interfaces_set(&description.layout);
    packet_set_veth(veth_interface);
}

unsigned link_first_unprivileged_port(void)
{
    link_discover();
    return first_unprivileged_port;
}

bool link_is_packet_to(const struct ip_address *destination)
{
    if (current != LINK_PACKET || interfaces_is_local(destination))
        return false;
    const struct net_route *route = interfaces_find_route(destination);
    return !route || route->interface == veth_interface;
}

const struct transport *link_route(const struct ip_endpoint *destination, bool answered)
{
    link_discover();
    bool local = interfaces_is_local(&destination->address);
    if (current == LINK_NONE)
        return local ? &loopback_transport : NULL;
    if (!local)
        return link_is_packet_to(&destination->address) ? &packet_transport : &relay_transport;
    /* An outward link's own addresses are those of a virtual interface, which does not exist on the host. */
    bool is_virtual = current == LINK_OUTWARD && !ip_address_is_loopback(&destination->address) &&
                      destination->port != DNS_PORT;
    return answered || is_virtual ? &loopback_transport : &relay_transport;
}

int link_expose(struct inet_socket *inet)
{
    link_discover();
    if (current == LINK_PACKET)
        return packet_expose(inet);
    return current == LINK_RELAY || (publishes && inet->socket.listening) ? mirror_expose(inet) : 0;
}

void link_withdraw(struct tcp_socket *listener)
{
    mirror_close(&listener->inet);
    packet_withdraw(listener);
}

/*
 * The relay's mirror can move to another port later. The packet link uses the socket's own port, which must
 * therefore be free in the namespace too.
 */
int link_autobind(struct inet_socket *inet)
{
    if (inet->port)
        return 0;
    link_discover();
    return current == LINK_PACKET ? inet_publish(inet) : inet_ensure_port(inet);
}
