/*
 * A UDP or ping socket. Each of its peers is a `struct contact`, which gate.h checks at the first datagram.
 */
#include <errno.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/net/endpoint.h"
#include "base/net/host_datagram.h"
#include "broker/egress/dns.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"
#include "broker/egress/inspection.h"
#include "broker/egress/meter.h"
#include "broker/egress/resolver.h"
#include "broker/egress/virtual_interface.h"

#define MAX_PEERS 4096

struct datagrams {
    struct flow flow;
    struct network_request request; /* the request that created the socket */
    struct resolver_client client;
    struct list peers;
    struct host_datagram_socket host;
};

struct peer {
    struct contact contact;
    struct datagrams *socket;
    struct map_node node;
    struct list socket_link, age_link;
};

static struct map peers;
static struct list peers_by_age = LIST_INIT(peers_by_age);

static bool is_ping(const struct datagrams *socket)
{
    return socket->request.protocol != IPPROTO_UDP;
}

static uint64_t hash_of(const struct datagrams *socket, const struct ip_endpoint *remote)
{
    return hash_bytes((uintptr_t)socket, remote, sizeof(*remote));
}

static struct contact describe_contact(const struct datagrams *socket, struct audit_actor actor,
                                       const struct ip_endpoint *remote)
{
    if (is_ping(socket))
        return (struct contact){actor, AUDIT_ICMP, .remote.address = remote->address};
    return (struct contact){actor, AUDIT_UDP, .remote = *remote};
}

static struct contact *find_peer(const struct datagrams *socket, const struct contact *wanted)
{
    map_for_each_match (peer, &peers, hash_of(socket, &wanted->remote), struct peer, node) {
        if (peer->socket == socket && ip_endpoint_equal(&peer->contact.remote, &wanted->remote)) {
            list_remove(&peer->age_link);
            list_append(&peers_by_age, &peer->age_link);
            return &peer->contact;
        }
    }
    return NULL;
}

static void remove_peer(struct peer *peer)
{
    gate_note_end(&peer->contact);
    map_remove(&peers, &peer->node);
    list_remove(&peer->socket_link);
    list_remove(&peer->age_link);
    memory_free(peer);
}

/* Returns NULL if memory is short. */
static struct contact *add_peer(struct datagrams *socket, const struct contact *contact)
{
    if (peers.count == MAX_PEERS)
        remove_peer(list_first(&peers_by_age, struct peer, age_link));
    struct peer *peer = memory_alloc(sizeof(*peer));
    if (!peer)
        return NULL;
    *peer = (struct peer){.contact = *contact, .socket = socket};
    map_insert(&peers, &peer->node, hash_of(socket, &contact->remote));
    list_append(&socket->peers, &peer->socket_link);
    list_append(&peers_by_age, &peer->age_link);
    gate_note_start(&peer->contact, 0);
    return &peer->contact;
}

static void pass_arrival(struct host_datagram_socket *host, const struct host_datagram *arrival,
                         struct reader payload)
{
    struct datagrams *socket = container_of(host, struct datagrams, host);
    struct contact sender = describe_contact(socket, socket->request.actor, &arrival->remote);
    struct contact *contact = find_peer(socket, &sender);
    sender.inbound = true;
    if (!contact && !arrival->error && !flows_are_outward())
        contact = add_peer(socket, &sender);
    if (!contact || (!arrival->error && !meter_take_datagram(payload.size)))
        return;
    struct host_datagram header = *arrival;
    if (flows_are_outward()) {
        header.local = virtual_interface_address(&header.local);
        if (!ip_address_equal(&header.reporter, &header.remote.address))
            header.reporter = virtual_interface_address(&header.reporter);
    }
    if (!arrival->error) {
        gate_note_traffic(contact, 0, payload.size);
        if (!gate_rules()->layer_count && !contact->inbound && contact->remote.port == DNS_PORT)
            resolver_overhear(contact->actor, payload);
    }
    host_datagram_put(socket->flow.inner.fd, &header, payload);
}

static void outer_ready(struct loop_watch *watch, uint32_t events)
{
    host_datagram_receive(&container_of(watch, struct datagrams, flow.outer)->host, watch->fd, events);
}

static void pass_reply(struct resolver_client *client, const struct ip_endpoint *server,
                       struct reader message)
{
    const struct datagrams *socket = container_of(client, struct datagrams, client);
    host_datagram_put(socket->flow.inner.fd, &(struct host_datagram){.remote = *server}, message);
}

static int open_host_socket(struct datagrams *socket)
{
    int err = flow_attach(&socket->flow, flow_open_host(socket->request), EPOLLIN);
    if (err)
        flow_detach(&socket->flow);
    else
        host_datagram_prepare(&socket->host, socket->flow.outer.fd);
    return err;
}

/* Returns 0 or -errno. */
static int admit(struct datagrams *socket, struct contact wanted, struct reader payload, struct contact **out)
{
    struct contact *known = find_peer(socket, &wanted);
    int err = known ? 0 : gate_admit(&wanted);
    if (err)
        return err;
    struct contact *contact = known ? known : &wanted;
    const char *fault = contact->by_name ? inspection_datagram_fault(contact->remote.port, payload) : NULL;
    if (!gate_admit_finding(contact, &FINDING_FAULT(fault)))
        return -EACCES;
    err = socket->flow.outer.fd < 0 ? open_host_socket(socket) : 0;
    if (err)
        return err;
    *out = known ? known : add_peer(socket, &wanted);
    return *out ? 0 : -ENOBUFS;
}

static int send_datagram(struct flow *flow, struct audit_actor actor)
{
    struct datagrams *socket = container_of(flow, struct datagrams, flow);
    struct host_datagram header;
    struct reader payload;
    if (!host_datagram_take(flow->inner.fd, &header, &payload) ||
        (socket->request.family == AF_INET && !ip_address_is_v4(&header.remote.address)))
        return -EINVAL;
    if (!is_ping(socket) && resolver_takes(&header.remote)) {
        resolver_ask(&socket->client, actor, &header.remote, payload);
        return 0;
    }
    struct contact *contact;
    int err = admit(socket, describe_contact(socket, actor, &header.remote), payload, &contact);
    if (err || !meter_take_datagram(payload.size))
        return err;
    gate_note_traffic(contact, payload.size, 0);
    if (flows_are_outward()) {
        header.local = ip_address_any(AF_INET6);
        header.scope = 0;
    }
    return host_datagram_send(&socket->host, flow->outer.fd, &header, payload);
}

static void destroy(struct flow *flow)
{
    struct datagrams *socket = container_of(flow, struct datagrams, flow);
    resolver_forget(&socket->client);
    list_for_each_safe (peer, &socket->peers, struct peer, socket_link)
        remove_peer(peer);
    flow_destroy(flow);
}

static void review(struct flow *flow)
{
    list_for_each_safe (peer, &container_of(flow, struct datagrams, flow)->peers, struct peer, socket_link)
        if (!gate_readmit(&peer->contact))
            remove_peer(peer);
}

static const struct flow_ops datagrams_ops = {
    .outer_ready = outer_ready, .destroy = destroy, .send = send_datagram, .review = review};

int datagrams_open(const struct network_request *request, struct network_reply *reply)
{
    struct flow *flow;
    AUTO_CLOSE int end = flow_create(sizeof(struct datagrams), &datagrams_ops, SOCK_SEQPACKET, reply, &flow);
    if (end < 0)
        return end;
    struct datagrams *socket = container_of(flow, struct datagrams, flow);
    socket->request = *request;
    socket->request.kind = NETWORK_BIND;
    socket->client = (struct resolver_client){DNS_DATAGRAM_BYTES, pass_reply};
    socket->host = (struct host_datagram_socket){.family = request->family, .arrive = pass_arrival};
    list_init(&socket->peers);
    /*
     * On a link that accepts no inbound traffic, the host's socket is opened only at the first allowed
     * datagram.
     */
    int err = flows_are_outward() || gate_is_sealed() ? 0 : open_host_socket(socket);
    if (!err)
        return fd_take(&end);
    destroy(flow);
    return err;
}
