#include "broker/net/requests.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/log.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"
#include "broker/egress/published.h"
#include "broker/egress/resolver.h"
#include "broker/egress/virtual_interface.h"
#include "broker/net/filters.h"
#include "broker/net/sockets.h"
#include "broker/net/survey.h"
#include "broker/net/unix_sockets.h"
#include "broker/net/veth.h"

static struct network_settings settings;
static struct network_survey survey;
static enum link_kind link_in_use; /* changes only from LINK_NONE, and from LINK_PACKET to LINK_RELAY */
static uint32_t veth_index;
static struct loop_watch rule_changes = {.fd = -1};
static int sentry_channel = -1;

void network_requests_init(const struct network_settings *given)
{
    settings = *given;
    link_in_use = LINK_NONE;
}

static const struct net_interface *find_veth(void)
{
    for (size_t i = 0; i < survey.layout.interface_count; i++)
        if (survey.layout.interfaces[i].index == veth_index)
            return &survey.layout.interfaces[i];
    return NULL;
}

/* Names the part of the namespace's configuration that the packet link would bypass, or returns NULL. */
static const char *find_bypassed(void)
{
    return survey.has_other_routes ? "special routes" : network_filters_find(settings.proc_net);
}

static void release_veth(void)
{
    if (rule_changes.fd >= 0)
        loop_remove(&rule_changes);
    fd_close(&rule_changes.fd);
    veth_release();
}

static void review_packet_link(void)
{
    const char *bypassed = find_bypassed();
    if (!bypassed && find_veth())
        return;
    if (bypassed)
        log_warning(
            "the network namespace now has %s, which the packet link would bypass: its connections are "
            "reset, and new ones take the relay; --network=relay avoids that",
            bypassed);
    release_veth();
    link_in_use = LINK_RELAY;
}

static void on_rule_change(struct loop_watch *watch, uint32_t events)
{
    while (recv(watch->fd, NULL, 0, 0) >= 0 || errno == ENOBUFS)
        continue;
    review_packet_link();
    if (link_in_use != LINK_PACKET)
        fd_send(sentry_channel, &(struct network_reply){.sequence = NETWORK_CHANGED},
                sizeof(struct network_reply), -1);
}

/* Subscribes to changes before it lists the rules, so that it misses none. */
static int reserve_veth(struct error *error)
{
    veth_index = survey.veth;
    int err = veth_index ? veth_reserve() : -ENODEV;
    if (!err) {
        rule_changes = (struct loop_watch){network_filters_subscribe(), on_rule_change};
        err = rule_changes.fd < 0 ? rule_changes.fd : loop_add(&rule_changes, EPOLLIN);
    }
    const char *bypassed = err ? NULL : find_bypassed();
    if (!err && !bypassed)
        return 0;
    release_veth();
    return err ? error_system(error, -err, "cannot take a veth of the container's")
               : error_set(error, EPERM, "it would bypass the network namespace's %s", bypassed);
}

static enum link_kind choose_automatically(void)
{
    struct error error;
    if (settings.new_namespace && !survey.outward_count)
        return LINK_NONE;
    if (settings.guarded)
        return LINK_RELAY;
    bool to_itself =
        survey.veth && survey.outward_count == 1 && !settings.shared && !network_has_other_users();
    return to_itself && !reserve_veth(&error) ? LINK_PACKET : LINK_RELAY;
}

static enum link_kind choose_link(void)
{
    struct error error;
    if (settings.automatic)
        return choose_automatically();
    if (settings.link != LINK_PACKET)
        return settings.link;
    if (!survey.outward_count)
        return LINK_NONE;
    if (!reserve_veth(&error))
        return LINK_PACKET;
    log_warning("--network=packet: %s; the container gets the relay instead", error.text);
    return LINK_RELAY;
}

static int describe_namespace(struct network_description *out)
{
    out->final = !settings.automatic && settings.link == LINK_NONE;
    int err = out->final ? 0 : network_survey(&survey);
    if (err)
        return err;
    if (link_in_use == LINK_NONE)
        link_in_use = choose_link();
    else if (link_in_use == LINK_PACKET)
        review_packet_link();
    out->link = link_in_use;
    out->veth_index = veth_index;
    if (link_in_use != LINK_NONE)
        out->layout = survey.layout;
    return 0;
}

static int describe(struct network_description *out)
{
    out->first_unprivileged_port = settings.first_unprivileged_port;
    if (settings.outward) {
        link_in_use = out->link = LINK_OUTWARD;
        out->final = true;
        gate_seal(egress_allows_nothing(gate_rules()));
        out->publishes = settings.publishes;
        if (!gate_is_sealed() || settings.publishes)
            virtual_interface_layout(&out->layout);
        return 0;
    }
    int err = describe_namespace(out);
    /* Without a network the sentry still asks, so that the attempts are recorded. */
    gate_seal(link_in_use == LINK_NONE);
    if (settings.guarded && link_in_use == LINK_NONE)
        out->link = LINK_OUTWARD;
    return err;
}

/*
 * The one access check: every descriptor that the sentry gets has passed it. Returns 0, or the -errno for the
 * guest.
 */
static int decide(const struct network_request *request)
{
    if (request->kind == NETWORK_TAKE_VETH || request->kind >= NETWORK_RESERVE_PORT)
        return link_in_use == LINK_PACKET ? 0 : -EPERM;
    /* unix_sockets_connect() judges each socket. */
    if (request->kind == NETWORK_CONNECT_UNIX)
        return settings.host_sockets || settings.has_writable_bind || settings.in_pod ? 0 : -ECONNREFUSED;
    if (request->kind == NETWORK_BIND_UNIX || request->kind == NETWORK_LISTEN_UNIX)
        return settings.has_writable_bind ? 0 : -EOPNOTSUPP;
    /* The host announces a membership, and so would send what no rule has allowed. */
    if (request->kind == NETWORK_JOIN_GROUP || request->kind == NETWORK_LEAVE_GROUP)
        return settings.outward || link_in_use == LINK_NONE || (settings.guarded && gate_rules()->layer_count)
                   ? -EPERM
                   : 0;
    if (request->kind >= NETWORK_ABORT)
        return settings.guarded || request->kind == NETWORK_ABORT ? 0 : -EINVAL;
    if (!network_request_is_for_ip(request))
        return -EINVAL;
    /* The gate judges each destination. */
    if (settings.guarded) {
        bool takes_port = request->type == SOCK_STREAM && request->kind != NETWORK_CONNECT;
        bool reported = settings.publishes && request->kind == NETWORK_LISTEN;
        return takes_port && !reported && link_in_use != LINK_RELAY ? -EADDRNOTAVAIL : 0;
    }
    return link_in_use == LINK_NONE ? -ECONNREFUSED : 0;
}

static int open_ip(const struct network_request *request, struct network_reply *reply)
{
    if (!settings.guarded) {
        /* The sentry's TCP/IP stack receives from the veth for the guest's datagram sockets. */
        bool beside = link_in_use == LINK_PACKET && request->type == SOCK_DGRAM;
        int fd = network_open_beside_veth(request, beside ? veth_index : 0);
        host_socket_local(fd, &reply->local);
        return fd;
    }
    if (request->type == SOCK_DGRAM)
        return datagrams_open(request, reply);
    if (request->kind != NETWORK_CONNECT)
        return settings.outward ? published_listener_open(request, reply) : listener_open(request, reply);
    return resolver_takes(&request->remote) ? resolver_stream_open(request, reply)
                                            : stream_connect(request, reply);
}

/* Connecting a UDP socket sends nothing. */
static int find_source(const struct network_request *request, struct network_reply *reply)
{
    if (settings.guarded && gate_is_sealed())
        return gate_admit(
            &(struct contact){request->actor, AUDIT_UDP, .remote.address = request->remote.address});
    if (settings.outward) {
        reply->local.address = virtual_interface_address(&request->remote.address);
        return 0;
    }
    AUTO_CLOSE int fd = network_open_ip(request);
    return fd < 0 ? fd : host_socket_local(fd, &reply->local);
}

/* Returns -errno, or else the descriptor for a kind that asks for one. */
static int carry_out(const struct network_request *request, int attached, struct network_status *status)
{
    switch (request->kind) {
    case NETWORK_TAKE_VETH:
        return find_veth() ? veth_take(find_veth()) : -ENETDOWN;
    case NETWORK_RESERVE_PORT:
        return network_reserve_port(request->local.port, veth_index);
    case NETWORK_DIVERT_PORT:
    case NETWORK_RESTORE_PORT:
        return veth_divert_port(request->local.port, request->kind == NETWORK_DIVERT_PORT);
    case NETWORK_BIND:
    case NETWORK_LISTEN:
    case NETWORK_CONNECT:
        return open_ip(request, &status->reply);
    case NETWORK_CONNECT_UNIX:
        return unix_sockets_connect(&settings, request->type, attached);
    case NETWORK_BIND_UNIX:
        return unix_sockets_bind(request, attached);
    case NETWORK_LISTEN_UNIX:
        return unix_sockets_listen(attached, request->backlog);
    case NETWORK_FIND_SOURCE:
        return find_source(request, &status->reply);
    default:
        if (settings.guarded)
            return flows_answer(request, status);
        if (request->kind != NETWORK_ABORT)
            return network_set_membership(attached, request);
        host_socket_abort(attached);
        return 0;
    }
}

/* A sentry that does not read its replies loses them. */
static void answer(int channel, const struct network_request *request, int *attached)
{
    if (request->kind == NETWORK_DESCRIBE) {
        static struct network_description description;
        memset(&description, 0, sizeof(description));
        description.reply =
            (struct network_reply){.sequence = request->sequence, .error = describe(&description)};
        fd_send(channel, &description, sizeof(description), -1);
        return;
    }
    int err = request->kind < NETWORK_REQUEST_KINDS ? decide(request) : -EINVAL;
    struct network_status status;
    memset(&status, 0, sizeof(status));
    int result = err ? err : carry_out(request, *attached, &status);
    /* Before the reply, so that the sentry's close of an aborted socket is the last. */
    fd_close(attached);
    bool opens = request->kind <= NETWORK_CONNECT_UNIX || request->kind == NETWORK_ACCEPT ||
                 request->kind == NETWORK_RESERVE_PORT;
    AUTO_CLOSE int fd = opens ? result : -1;
    status.reply.sequence = request->sequence;
    status.reply.error = MIN(result, 0);
    fd_send(channel, &status, sizeof(status), fd);
}

bool network_requests_serve(int channel)
{
    struct network_request request;
    AUTO_CLOSE int attached = -1;
    sentry_channel = channel;
    ssize_t size = fd_receive(channel, &request, sizeof(request), &attached);
    if (size == sizeof(request))
        answer(channel, &request, &attached);
    return size > 0 || size == -EMSGSIZE || size == -EAGAIN;
}
