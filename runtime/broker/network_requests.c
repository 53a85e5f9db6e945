#include "runtime/broker/network_requests.h"

#include <errno.h>
#include <netinet/in.h>

#include "base/fd.h"
#include "base/log.h"
#include "runtime/broker/egress/flow.h"
#include "runtime/broker/egress/gate.h"
#include "runtime/broker/egress/made_up.h"
#include "runtime/broker/egress/resolver.h"
#include "runtime/broker/network_sockets.h"
#include "runtime/broker/network_survey.h"
#include "runtime/broker/network_wire.h"

static struct network_terms terms;
static struct network_survey survey;
static enum link_kind link_in_use; /* once it is not LINK_NONE, it stays */
static uint32_t wire;

void network_requests_init(const struct network_terms *given)
{
    terms = *given;
    link_in_use = LINK_NONE;
}

static enum link_kind choose_automatically(void)
{
    if (terms.new_namespace && !survey.outward_count)
        return LINK_NONE;
    if (terms.guarded)
        return LINK_RELAY;
    bool to_itself = survey.veth && survey.outward_count == 1 && !terms.shared && !network_has_other_users();
    return to_itself && !wire_reserve() ? LINK_PACKET : LINK_RELAY;
}

static enum link_kind choose_link(void)
{
    static bool warned;
    if (terms.automatic)
        return choose_automatically();
    if (terms.link != LINK_PACKET)
        return terms.link;
    int err = survey.veth ? wire_reserve() : -ENODEV;
    if (err && survey.outward_count && !warned) {
        log_warning("--network=packet: cannot take a veth of the container's: %s; try --network=relay",
                    strerror(-err));
        warned = true;
    }
    return err ? LINK_NONE : LINK_PACKET;
}

static int describe_namespace(struct network_description *out)
{
    out->final = !terms.automatic && terms.link == LINK_NONE;
    int err = out->final ? 0 : network_survey(&survey);
    if (err)
        return err;
    if (link_in_use == LINK_NONE) {
        link_in_use = choose_link();
        wire = survey.veth;
    }
    out->link = link_in_use;
    out->wire = wire;
    if (link_in_use != LINK_NONE)
        out->layout = survey.layout;
    return 0;
}

static int describe(struct network_description *out)
{
    out->first_unprivileged_port = terms.first_unprivileged_port;
    if (terms.outward) {
        link_in_use = out->link = LINK_OUTWARD;
        out->final = true;
        gate_seal(egress_allows_nothing(gate_rules()));
        if (!gate_is_sealed())
            made_up_layout(&out->layout);
        return 0;
    }
    int err = describe_namespace(out);
    /* Without a network the sentry still asks, so that the attempts are recorded. */
    gate_seal(link_in_use == LINK_NONE);
    if (terms.guarded && link_in_use == LINK_NONE)
        out->link = LINK_OUTWARD;
    return err;
}

static bool is_for_resolver(const struct network_request *request)
{
    const struct ip_endpoint *remote = &request->remote;
    return request->kind == NETWORK_CONNECT && remote->port == DNS_PORT &&
           ip_address_is_loopback(&remote->address) && network_is_resolver(&remote->address, terms.fd_folder);
}

/* Every descriptor that the sentry gets has passed this. Returns 0 or the -errno that the guest is to see. */
static int decide(const struct network_request *request)
{
    if (request->kind == NETWORK_TAKE_WIRE)
        return link_in_use == LINK_PACKET ? 0 : -EPERM;
    if (request->kind == NETWORK_CONNECT_UNIX)
        return terms.host_sockets ? 0 : -ECONNREFUSED;
    if (request->kind >= NETWORK_ABORT)
        return terms.guarded || request->kind == NETWORK_ABORT ? 0 : -EINVAL;
    if (!network_request_is_for_ip(request))
        return -EINVAL;
    /* The gate judges each destination. */
    if (terms.guarded) {
        bool takes_port = request->type == SOCK_STREAM && request->kind != NETWORK_CONNECT;
        return takes_port && link_in_use != LINK_RELAY ? -EADDRNOTAVAIL : 0;
    }
    if (link_in_use == LINK_RELAY)
        return 0;
    return link_in_use == LINK_PACKET && is_for_resolver(request) ? 0 : -ECONNREFUSED;
}

static int open_wire(void)
{
    for (size_t i = 0; i < survey.layout.interface_count; i++)
        if (survey.layout.interfaces[i].index == wire)
            return wire_take(&survey.layout.interfaces[i]);
    return -ENETDOWN;
}

static int open_ip(const struct network_request *request, struct network_reply *reply)
{
    if (!terms.guarded) {
        int fd = network_open_ip(request);
        host_socket_local(fd, &reply->local);
        return fd;
    }
    if (request->type == SOCK_DGRAM)
        return datagrams_open(request, reply);
    if (request->kind != NETWORK_CONNECT)
        return listener_open(request, reply);
    return resolver_takes(&request->remote) ? resolver_stream_open(request, reply)
                                            : stream_connect(request, reply);
}

/* Connecting a UDP socket sends nothing. */
static int find_source(const struct network_request *request, struct network_reply *reply)
{
    if (terms.guarded && gate_is_sealed())
        return gate_admit(
            &(struct contact){request->pid, AUDIT_UDP, .remote.address = request->remote.address});
    if (terms.outward) {
        reply->local.address = made_up_address(&request->remote.address);
        return 0;
    }
    AUTO_CLOSE int fd = network_open_ip(request);
    return fd < 0 ? fd : host_socket_local(fd, &reply->local);
}

/* Returns -errno, or else the descriptor for a kind that asks for one. */
static int carry_out(const struct network_request *request, int attached, struct network_status *status)
{
    switch (request->kind) {
    case NETWORK_TAKE_WIRE:
        return open_wire();
    case NETWORK_BIND:
    case NETWORK_LISTEN:
    case NETWORK_CONNECT:
        return open_ip(request, &status->reply);
    case NETWORK_CONNECT_UNIX:
        return network_open_unix(request->type, attached, terms.fd_folder);
    case NETWORK_FIND_SOURCE:
        return find_source(request, &status->reply);
    default:
        if (terms.guarded)
            return flows_answer(request, status);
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
    bool opens = request->kind <= NETWORK_CONNECT_UNIX || request->kind == NETWORK_ACCEPT;
    AUTO_CLOSE int fd = opens ? result : -1;
    status.reply.sequence = request->sequence;
    status.reply.error = MIN(result, 0);
    fd_send(channel, &status, sizeof(status), fd);
}

bool network_requests_serve(int channel)
{
    struct network_request request;
    AUTO_CLOSE int attached = -1;
    ssize_t size = fd_receive(channel, &request, sizeof(request), &attached);
    if (size == sizeof(request))
        answer(channel, &request, &attached);
    return size > 0 || size == -EMSGSIZE || size == -EAGAIN;
}
