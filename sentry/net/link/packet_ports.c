/*
 * The TCP ports that the sentry's stack has claimed on the veth, which it shares with the host's stack.
 *
 * A packet socket gets only a copy of each frame, so the host must be kept from answering too. For an
 * ephemeral port, a host socket occupies the port and drops everything. For a port that the guest has chosen,
 * an nftables rule drops the frames. The rule leaves the port free for a listener's mirror, but is too slow
 * to change for each connection.
 */
#include "base/memory.h"
#include "sentry/net/link/broker_client.h"
#include "sentry/net/link/packet.h"
#include "sentry/net/link/relay_socket.h"

struct veth_port {
    struct map_node node;
    size_t holders; /* listeners and connections */
    bool diverted, reserved;
    struct relay_socket reservation;
};

static struct map ports;

static struct veth_port *find(uint16_t number)
{
    return map_first(&ports, hash_number(number), struct veth_port, node);
}

static struct network_request request_for(enum network_request_kind kind, uint16_t number)
{
    return (struct network_request){.kind = kind, .local.port = number};
}

static int take_from_host(struct veth_port *port, uint16_t number, bool chosen)
{
    if (port->diverted || (port->reserved && !chosen))
        return 0;
    int err = chosen ? broker_tell(request_for(NETWORK_DIVERT_PORT, number), -1)
                     : relay_socket_open(request_for(NETWORK_RESERVE_PORT, number), -1, &port->reservation);
    *(chosen ? &port->diverted : &port->reserved) = !err;
    return err;
}

int packet_port_claim(uint16_t number, bool chosen)
{
    struct veth_port *port = find(number);
    if (!port) {
        port = memory_alloc(sizeof(*port));
        if (!port)
            return -ENOBUFS;
        map_insert(&ports, &port->node, hash_number(number));
    }
    port->holders++;
    int err = take_from_host(port, number, chosen);
    if (err)
        packet_port_release(number);
    return err;
}

bool packet_port_is_claimed(uint16_t number)
{
    return find(number);
}

void packet_port_hold(uint16_t number)
{
    find(number)->holders++;
}

void packet_port_release(uint16_t number)
{
    struct veth_port *port = find(number);
    if (--port->holders)
        return;
    if (port->diverted)
        broker_tell(request_for(NETWORK_RESTORE_PORT, number), -1);
    if (port->reserved)
        relay_socket_close(&port->reservation, false);
    map_remove(&ports, &port->node);
    memory_free(port);
}
