/*
 * Runs the TCP/IP stack on the veth: gives it frames, a clock and timers, and takes the datagrams that it
 * receives.
 */
#include "sentry/net/link/packet.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/map.h"
#include "sentry/net/inet/udp_socket.h"
#include "sentry/net/link/broker_client.h"
#include "sentry/net/link/drain.h"
#include "sentry/net/link/interfaces.h"
#include "sentry/net/link/link.h"
#include "sentry/net/link/relay.h"

#define FRAMES_PER_FLUSH 16
/*
 * Limits on frames read at once, so that a flood leaves time for system calls. More are read before timers
 * run, or the timers would retransmit data whose acknowledgement is already queued.
 */
#define FRAMES_PER_TURN 256
#define FRAMES_BEFORE_TIMERS 4096

static uint32_t veth_interface;
static bool layout_is_newer; /* the stack has older addresses and routes */
static struct tcpip *stack;
static struct timer_queue timers;
static struct loop_watch veth = {.fd = -1};

static void read_frames(size_t maximum)
{
    static struct {
        struct virtio_net_hdr offload;
        uint8_t bytes[TCPIP_FRAME_LIMIT];
    } frame;
    for (size_t count = 1; count <= maximum; count++) {
        ssize_t size = read(veth.fd, &frame, sizeof(frame.offload) + sizeof(frame.bytes));
        if (size < (ssize_t)sizeof(frame.offload))
            break;
        traffic_count(&link_traffic.received, (size_t)size - sizeof(frame.offload));
        tcpip_input(stack, &frame.offload, frame.bytes, (size_t)size - sizeof(frame.offload));
        if (count % FRAMES_PER_FLUSH == 0)
            tcpip_flush(stack);
    }
    tcpip_flush(stack);
}

static void veth_ready(struct loop_watch *watch, uint32_t events)
{
    link_discover();
    read_frames(FRAMES_PER_TURN);
    packet_arm_timer();
}

static void run_timers(struct timer *timer)
{
    read_frames(FRAMES_BEFORE_TIMERS);
    timer_queue_run(&timers, clock_now());
    drain_note_abandoned(tcpip_counters(stack)->bytes_abandoned);
    packet_arm_timer();
}

void packet_arm_timer(void)
{
    static struct timer earliest = {.expire = run_timers};
    int64_t next = timer_queue_next(&timers);
    if (!earliest.armed || next < earliest.deadline)
        loop_arm(&earliest, next);
}

static int64_t now(void *context)
{
    return clock_now();
}

static bool transmit(void *context, const struct virtio_net_hdr *offload, const struct iovec *spans,
                     size_t count)
{
    struct iovec all[1 + TCPIP_FRAME_SPANS] = {{(void *)offload, sizeof(*offload)}};
    memcpy(all + 1, spans, count * sizeof(*spans));
    ssize_t sent = sendmsg(veth.fd, &(struct msghdr){.msg_iov = all, .msg_iovlen = 1 + count}, MSG_DONTWAIT);
    if (sent >= 0)
        traffic_count(&link_traffic.sent, (size_t)sent - sizeof(*offload));
    return sent >= 0;
}

static bool receive_udp(void *context, const struct tcpip_datagram *datagram)
{
    return udp_socket_dispatch(IPPROTO_UDP, datagram);
}

static bool receive_echo_reply(void *context, const struct tcpip_datagram *datagram)
{
    return udp_socket_dispatch(IPPROTO_ICMP, datagram);
}

static void receive_error(void *context, const struct tcpip_error *error)
{
    struct inet_socket *sender = ports_find(error->protocol, &error->local, &error->remote);
    if (sender)
        udp_socket_report(udp_from(&sender->socket), error, READER_INIT(error->quote, error->quote_size));
}

/* The host answers pings, and refuses datagrams for which there is no mirror. */
static bool owns_port(void *context, uint8_t protocol, uint16_t port)
{
    return protocol == IPPROTO_TCP && packet_port_is_claimed(port);
}

static void hold_port(void *context, uint16_t port)
{
    packet_port_hold(port);
}

static void release_port(void *context, uint16_t port)
{
    packet_port_release(port);
}

static const struct tcpip_operations operations = {
    .now = now,
    .transmit = transmit,
    .find_listener = packet_find_listener,
    .receive_udp = receive_udp,
    .receive_echo_reply = receive_echo_reply,
    .receive_error = receive_error,
    .owns_port = owns_port,
    .hold_port = hold_port,
    .release_port = release_port,
};

/* Gives the stack the veth's present settings, and creates it if `*target` is NULL. */
static int configure_stack(struct tcpip **target)
{
    const struct net_layout *layout = interfaces_layout();
    const struct net_interface *interface = interface_by_index(veth_interface);
    if (!interface)
        return -ENETDOWN;
    struct ip_prefix addresses[ARRAY_SIZE(layout->addresses)];
    struct ip_route routes[ARRAY_SIZE(layout->routes)];
    struct tcpip_config config = {
        .operations = &operations,
        .timers = &timers,
        .mtu = interface->mtu,
        .offload = true,
        /* The hash has a random key. */
        .secret = {hash_bytes(0, "tcpip", 5), hash_bytes(1, "tcpip", 5)},
        .addresses = addresses,
        .routes = routes,
    };
    memcpy(config.mac, interface->mac, sizeof(config.mac));
    for (size_t i = 0; i < layout->address_count; i++)
        if (layout->addresses[i].interface == veth_interface)
            addresses[config.address_count++] = layout->addresses[i].prefix;
    for (size_t i = 0; i < layout->route_count; i++)
        if (layout->routes[i].interface == veth_interface)
            routes[config.route_count++] = layout->routes[i].route;
    int err = *target ? tcpip_reconfigure(*target, &config) : tcpip_create(&config, target);
    layout_is_newer = err;
    return err;
}

static int open_veth(void)
{
    int fd = broker_open((struct network_request){.kind = NETWORK_TAKE_VETH}, -1, &(struct network_reply){0});
    if (fd < 0)
        return fd;
    veth = (struct loop_watch){fd, veth_ready};
    int err = loop_add(&veth, EPOLLIN);
    if (err)
        fd_close(&veth.fd);
    return err;
}

/* Creates the stack, then takes the veth. That comes last because the broker hands it out only once. */
static int take_veth(void)
{
    struct tcpip *created = NULL;
    int err = configure_stack(&created);
    if (err)
        return err;
    err = open_veth();
    if (err)
        tcpip_destroy(created);
    else
        stack = created;
    return err;
}

int packet_start(struct tcpip **out)
{
    int err = !stack ? take_veth() : layout_is_newer ? configure_stack(&stack) : 0;
    *out = stack;
    return err;
}

void packet_reset_all(void)
{
    if (!stack)
        return;
    tcpip_reset_all(stack, ECONNRESET);
    tcpip_flush(stack);
    drain_note_abandoned(tcpip_counters(stack)->bytes_abandoned);
}

static void follow_layout(struct loop_job *job)
{
    if (veth_interface) {
        configure_stack(&stack);
    } else if (veth.fd >= 0) {
        packet_reset_all();
        loop_remove(&veth);
        fd_close(&veth.fd);
        packet_arm_timer();
    }
}

/* This may be called from one of the stack's callbacks, so the work is deferred. */
void packet_set_veth(uint32_t interface)
{
    static struct loop_job job = {.run = follow_layout};
    veth_interface = interface;
    layout_is_newer = true;
    if (stack)
        loop_defer(&job);
}

/* Claims the port before opening the mirror, which must never get a connection from the veth. */
static int expose_listener(struct tcp_socket *listener)
{
    int err = listener->has_veth_port ? 0 : packet_port_claim(listener->inet.local.port, true);
    listener->has_veth_port = !err;
    if (!err)
        err = mirror_expose(&listener->inet);
    if (err)
        packet_withdraw(listener);
    return err;
}

int packet_expose(struct inet_socket *inet)
{
    bool receives = inet->socket.listening || inet->socket.type == SOCK_DGRAM;
    if (!receives || ip_address_is_loopback(&inet->local.address))
        return mirror_expose(inet);
    int err = stack ? 0 : take_veth();
    if (err)
        return err;
    return inet->socket.listening ? expose_listener(tcp_from(&inet->socket)) : mirror_expose(inet);
}

void packet_withdraw(struct tcp_socket *listener)
{
    if (listener->has_veth_port)
        packet_port_release(listener->inet.local.port);
    listener->has_veth_port = false;
}

const struct tcpip_counters *packet_counters(void)
{
    return stack ? tcpip_counters(stack) : NULL;
}

bool packet_is_drained(void)
{
    return !stack || tcpip_is_drained(stack);
}

size_t packet_undelivered(void)
{
    return stack ? tcpip_undelivered(stack) : 0;
}
