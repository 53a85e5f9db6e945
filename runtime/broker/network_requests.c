#include "runtime/broker/network_requests.h"

#include <errno.h>
#include <netinet/in.h>

#include "base/fd.h"
#include "base/log.h"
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
}

static enum link_kind choose_automatically(void)
{
    if (terms.new_namespace && !survey.outward_count)
        return LINK_NONE;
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

static int describe(struct network_description *out)
{
    out->first_unprivileged_port = terms.first_unprivileged_port;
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
    if (!network_request_is_for_ip(request))
        return -EINVAL;
    if (link_in_use == LINK_RELAY)
        return 0;
    return link_in_use == LINK_PACKET && is_for_resolver(request) ? 0 : -ECONNREFUSED;
}

static int open_wire(const struct network_request *request, int attached)
{
    for (size_t i = 0; i < survey.layout.interface_count; i++)
        if (survey.layout.interfaces[i].index == wire)
            return wire_take(&survey.layout.interfaces[i]);
    return -ENETDOWN;
}

static int open_ip(const struct network_request *request, int attached)
{
    return network_open_ip(request);
}

static int open_unix(const struct network_request *request, int attached)
{
    return network_open_unix(request->type, attached, terms.fd_folder);
}

static int (*const openers[NETWORK_REQUEST_KINDS])(const struct network_request *request, int attached) = {
    [NETWORK_TAKE_WIRE] = open_wire, [NETWORK_BIND] = open_ip,           [NETWORK_LISTEN] = open_ip,
    [NETWORK_CONNECT] = open_ip,     [NETWORK_CONNECT_UNIX] = open_unix,
};

/* A sentry that does not read its replies loses them. */
static void answer(int channel, const struct network_request *request, int attached)
{
    if (request->kind == NETWORK_DESCRIBE) {
        static struct network_description description;
        memset(&description, 0, sizeof(description));
        description.reply = (struct network_reply){request->sequence, describe(&description)};
        fd_send(channel, &description, sizeof(description), -1);
        return;
    }
    int err = request->kind < NETWORK_REQUEST_KINDS ? decide(request) : -EINVAL;
    AUTO_CLOSE int fd = err ? err : openers[request->kind](request, attached);
    struct network_reply reply = {request->sequence, MIN(fd, 0)};
    fd_send(channel, &reply, sizeof(reply), fd);
}

bool network_requests_serve(int channel)
{
    struct network_request request;
    AUTO_CLOSE int attached = -1;
    ssize_t size = fd_receive(channel, &request, sizeof(request), &attached);
    if (size == sizeof(request))
        answer(channel, &request, attached);
    return size > 0 || size == -EMSGSIZE || size == -EAGAIN;
}
