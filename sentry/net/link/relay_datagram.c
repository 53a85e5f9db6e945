/* Datagrams through a socket's mirror. */
#include "base/net/endpoint.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/broker_client.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/link.h"
#include "sentry/net/link/relay.h"

/* Any port will do to ask the host for a route. */
#define DISCARD_PORT 9

static void arrive(struct host_datagram_socket *socket, const struct host_datagram *header,
                   struct reader payload)
{
    struct inet_socket *inet = container_of(socket, struct mirror, datagrams)->inet;
    struct udp_socket *udp = udp_from(&inet->socket);
    if (!inet_takes_from(inet, &header->remote))
        return;
    /* The sentry's own stack has received the same ICMP error, and reports it. */
    if (header->error && link_is_packet_to(&header->remote.address))
        return;
    if (header->error) {
        struct tcpip_error error = {
            .remote = header->remote,
            .error = header->error,
            .hard = header->error != EHOSTUNREACH && header->error != ENETUNREACH,
            .reporter = header->reporter,
            .type = header->type,
            .code = header->code,
            .mtu = header->mtu,
        };
        return udp_socket_report(udp, &error, payload);
    }
    struct tcpip_datagram datagram = {
        .local = inet->local,
        .remote = header->remote,
        .ttl = header->ttl,
        .tos = header->tos,
        .data = payload.data,
        .size = payload.size,
    };
    if (!ip_address_is_any(&header->local))
        datagram.local.address = header->local;
    traffic_count(&link_traffic.received, payload.size);
    udp_socket_deliver(udp, &datagram);
}

static void host_ready(struct loop_watch *watch, uint32_t events)
{
    struct mirror *mirror = container_of(watch, struct mirror, host.watch);
    if (!mirror->host.handle)
        return host_datagram_receive(&mirror->datagrams, watch->fd, events);
    struct host_datagram header;
    struct reader payload;
    for (int count = 0; count < HOST_DATAGRAMS_PER_TURN && host_datagram_take(watch->fd, &header, &payload);
         count++)
        arrive(&mirror->datagrams, &header, payload);
}

/* The guest's own socket has the membership either way, so a broker that refuses it is not reported. */
void relay_datagram_set_membership(const struct mirror *mirror, const struct udp_membership *membership,
                                   bool joined)
{
    if (!mirror)
        return;
    struct network_request request = {
        .kind = joined ? NETWORK_JOIN_GROUP : NETWORK_LEAVE_GROUP,
        .device = membership->interface,
        .remote.address = membership->group,
        .handle = mirror->host.handle,
    };
    broker_tell(request, request.handle ? -1 : mirror->host.watch.fd);
}

int relay_datagram_watch(struct mirror *mirror)
{
    mirror->datagrams =
        (struct host_datagram_socket){.family = mirror->inet->socket.family, .arrive = arrive};
    if (!mirror->host.handle)
        host_datagram_prepare(&mirror->datagrams, mirror->host.watch.fd);
    const struct udp_socket *udp = udp_from(&mirror->inet->socket);
    for (size_t i = 0; i < udp->group_count; i++)
        relay_datagram_set_membership(mirror, &udp->groups[i], true);
    mirror->host.watch.ready = host_ready;
    return loop_add(&mirror->host.watch, EPOLLIN);
}

/* The sentry chose the socket's port without asking the host, so it may be in use in the namespace. */
static int ensure_mirror(struct inet_socket *inet)
{
    if (inet->mirror)
        return 0;
    struct network_request request = relay_request(inet);
    int err = mirror_open(inet, request);
    request.local.port = 0;
    return err == -EADDRINUSE ? mirror_open(inet, request) : err;
}

static int send_through(struct mirror *mirror, const struct tcpip_datagram *datagram)
{
    struct reader payload = READER_INIT(datagram->data, datagram->size);
    struct host_datagram header = {
        .local = datagram->local.address,
        .remote = datagram->remote,
        .ttl = datagram->ttl,
        .tos = datagram->tos,
        .scope = inet_encode(mirror->inet, &datagram->remote).v6.sin6_scope_id,
        .dont_fragment = datagram->dont_fragment,
    };
    if (!mirror->host.handle)
        return host_datagram_send(&mirror->datagrams, mirror->host.watch.fd, &header, payload);
    int err = host_datagram_put(mirror->host.watch.fd, &header, payload);
    struct network_request request = {
        .kind = NETWORK_SEND, .actor = mirror->inet->actor, .handle = mirror->host.handle};
    return err ? err : broker_tell(request, -1);
}

int relay_send_datagram(struct udp_socket *udp, const struct tcpip_datagram *datagram)
{
    struct inet_socket *inet = &udp->inet;
    int err = ensure_mirror(inet);
    if (!err)
        err = send_through(inet->mirror, datagram);
    if (!err)
        traffic_count(&link_traffic.sent, datagram->size);
    /*
     * If the namespace lacks this loopback address or is closed to guests, the sentry's loopback refuses the
     * datagram.
     */
    if (err && ip_address_is_loopback(&datagram->remote.address))
        return loopback_transport.send_datagram(udp, datagram);
    return err;
}

int relay_select_source(struct audit_actor actor, const struct ip_address *destination,
                        struct ip_address *out)
{
    if (interfaces_is_local(destination))
        return loopback_transport.select_source(actor, destination, out);
    int family = ip_address_family(destination);
    struct network_request request = {
        .kind = NETWORK_FIND_SOURCE,
        .family = family,
        .type = SOCK_DGRAM,
        .protocol = IPPROTO_UDP,
        .scope = interfaces_index_for(destination),
        .local.address = ip_address_any(family),
        .remote = {*destination, DISCARD_PORT},
        .actor = actor,
    };
    struct network_status status;
    int err = broker_ask(request, -1, &status);
    if (!err)
        *out = status.reply.local.address;
    return err;
}
