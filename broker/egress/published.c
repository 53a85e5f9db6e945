#include "broker/egress/published.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/net/endpoint.h"
#include "broker/audit/sink.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"
#include "broker/egress/virtual_interface.h"
#include "protocol/network_control.h"

#define MAX_WAITING_DIALS 1024
#define RESETS_PER_TURN 64
#define FIRST_DIAL_PORT 32768

struct publication {
    struct loop_watch watch;
    struct published_port port;
    uint32_t id;
    struct list link;
};

struct guest_listener {
    struct flow flow;
    struct network_request request;
    struct list dials;
    struct list link;
};

struct waiting_dial {
    int fd;
    struct list link;
};

static struct list publications = LIST_INIT(publications), listeners = LIST_INIT(listeners);
static size_t publication_count, dial_count;

static struct ip_address loopback_address(int family)
{
    return family == AF_INET ? IP_ADDRESS_V4(127, 0, 0, 1) : (struct ip_address){{[15] = 1}};
}

static bool takes(const struct network_request *listener, int family)
{
    const struct ip_address *own = &listener->local.address;
    return ip_address_family(own) == family ||
           (ip_address_is_any(own) && !ip_address_is_v4(own) && !listener->v6_only);
}

/* Of several listeners on a port, the one that a guest would reach as localhost gets the callers. */
static int rank(const struct guest_listener *listener)
{
    const struct ip_address *own = &listener->request.local.address,
                            local = loopback_address(ip_address_family(own));
    return ip_address_is_any(own) || ip_address_equal(own, &local) ? 1 + takes(&listener->request, AF_INET)
                                                                   : 0;
}

/* Equals, as under SO_REUSEPORT, take turns. Returns NULL if no guest listens there. */
static struct guest_listener *signal_listener(uint16_t port)
{
    struct guest_listener *best = NULL;
    list_for_each (listener, &listeners, struct guest_listener, link)
        if (listener->request.local.port == port && (!best || rank(listener) > rank(best)))
            best = listener;
    if (!best)
        return NULL;
    list_remove(&best->link);
    list_append(&listeners, &best->link);
    flow_signal(&best->flow);
    return best;
}

static void callers_wait(struct loop_watch *watch, uint32_t events)
{
    if (signal_listener(container_of(watch, struct publication, watch)->port.guest))
        return;
    for (int round = 0; round < RESETS_PER_TURN; round++) {
        struct contact contact = {.protocol = AUDIT_TCP, .inbound = true};
        AUTO_CLOSE int fd = host_socket_accept(watch->fd, &contact.remote);
        if (fd < 0)
            return;
        host_socket_abort(fd);
        gate_note_start(&contact, ECONNREFUSED);
    }
    /* Adding the watch again raises a new event, if callers still wait. */
    loop_add(watch, EPOLLIN | EPOLLET);
}

/* Returns the oldest socket that waits for the listener, or -EAGAIN. */
static int take_dial(struct guest_listener *listener)
{
    AUTO_FREE struct waiting_dial *dial = list_first(&listener->dials, struct waiting_dial, link);
    if (!dial)
        return -EAGAIN;
    list_remove(&dial->link);
    dial_count--;
    return dial->fd;
}

/* Sets the contact's `remote` and `publication`. Published ports take turns. */
static int take_caller(struct guest_listener *listener, struct contact *contact)
{
    static uint16_t dials;
    int fd = take_dial(listener);
    if (fd >= 0)
        contact->remote = (struct ip_endpoint){loopback_address(AF_INET), FIRST_DIAL_PORT | dials++};
    list_for_each (publication, &publications, struct publication, link) {
        if (fd != -EAGAIN || publication->port.guest != listener->request.local.port)
            continue;
        fd = host_socket_accept(publication->watch.fd, &contact->remote);
        contact->publication = publication->id;
        if (fd >= 0) {
            list_remove(&publication->link);
            list_append(&publications, &publication->link);
            break;
        }
    }
    return fd;
}

/* A caller from another machine must never look local to the guest, even if its IP version has to change. */
static void choose_endpoints(const struct network_request *listener, const struct ip_endpoint *caller,
                             struct network_reply *reply)
{
    bool local = ip_address_is_loopback(&caller->address);
    reply->local = listener->local;
    reply->remote = *caller;
    if (!takes(listener, ip_address_family(&caller->address))) {
        int family = ip_address_family(&listener->local.address);
        reply->remote.address = local ? loopback_address(family) : virtual_interface_gateway(family);
    }
    if (ip_address_is_any(&listener->local.address))
        reply->local.address = local ? loopback_address(ip_address_family(&reply->remote.address))
                                     : virtual_interface_address(&reply->remote.address);
}

static int accept_caller(struct flow *flow, struct network_reply *reply)
{
    struct guest_listener *listener = container_of(flow, struct guest_listener, flow);
    struct contact contact = {listener->request.actor, AUDIT_TCP, .inbound = true};
    int fd = take_caller(listener, &contact);
    int end = fd < 0 ? fd : stream_adopt(fd, &contact, reply);
    if (end >= 0)
        choose_endpoints(&listener->request, &contact.remote, reply);
    return end;
}

static void destroy_listener(struct flow *flow)
{
    struct guest_listener *listener = container_of(flow, struct guest_listener, flow);
    list_remove(&listener->link);
    for (int fd; (fd = take_dial(listener)) >= 0;)
        fd_close(&fd);
    list_for_each (publication, &publications, struct publication, link)
        if (publication->port.guest == listener->request.local.port)
            loop_add(&publication->watch, EPOLLIN | EPOLLET);
    flow_destroy(flow);
}

int published_listener_open(const struct network_request *request, struct network_reply *reply)
{
    static const struct flow_ops ops = {.destroy = destroy_listener, .accept = accept_caller};
    struct flow *flow;
    int end = flow_create(sizeof(struct guest_listener), &ops, SOCK_STREAM, reply, &flow);
    if (end < 0)
        return end;
    struct guest_listener *listener = container_of(flow, struct guest_listener, flow);
    listener->request = *request;
    list_init(&listener->dials);
    list_append(&listeners, &listener->link);
    return end;
}

int published_dial(int *fd, uint16_t guest_port, struct error *error)
{
    struct guest_listener *listener = signal_listener(guest_port);
    if (!listener)
        return error_set(error, ECONNREFUSED, "nothing in the sandbox listens on port %u", guest_port);
    struct waiting_dial *dial = dial_count < MAX_WAITING_DIALS ? memory_alloc(sizeof(*dial)) : NULL;
    if (!dial)
        return error_set(error, EAGAIN, "too many connections wait for the sandbox to accept them");
    dial->fd = fd_take(fd);
    list_append(&listener->dials, &dial->link);
    dial_count++;
    return 0;
}

static void audit(const struct publication *publication, enum audit_action action)
{
    AUTO_BUFFER struct buffer text = BUFFER_INIT(KIB);
    published_port_print(&text, &publication->port);
    audit_sink_add((struct audit_actor){0},
                   (struct audit_record){AUDIT_UPDATE, action, AUDIT_PUBLISH, .subject = buffer_text(&text)});
}

int published_add(int *fd, uint16_t guest_port, struct error *error)
{
    static uint32_t last_id;
    if (publication_count == PUBLISHED_PORTS_MAX)
        return error_set(error, E2BIG, "a sandbox can publish at most %d ports", PUBLISHED_PORTS_MAX);
    struct publication *publication = memory_alloc(sizeof(*publication));
    if (publication)
        *publication = (struct publication){{*fd, callers_wait}, {.guest = guest_port}, .id = ++last_id};
    int err = publication ? host_socket_local(*fd, &publication->port.host) : -ENOMEM;
    if (!err)
        err = loop_add(&publication->watch, EPOLLIN | EPOLLET);
    if (err) {
        memory_free(publication);
        return error_system(error, -err, "the broker cannot take the port");
    }
    fd_take(fd);
    list_append(&publications, &publication->link);
    publication_count++;
    audit(publication, AUDIT_ADDED);
    return 0;
}

uint32_t published_find(const struct published_port *wanted)
{
    list_for_each (publication, &publications, struct publication, link)
        if (ip_endpoint_equal(&publication->port.host, &wanted->host) &&
            (!wanted->guest || wanted->guest == publication->port.guest))
            return publication->id;
    return 0;
}

static struct publication *find_by_id(uint32_t id)
{
    list_for_each (publication, &publications, struct publication, link)
        if (publication->id == id)
            return publication;
    return NULL;
}

bool published_exists(uint32_t id)
{
    return find_by_id(id);
}

bool published_has_port(uint16_t port)
{
    list_for_each (publication, &publications, struct publication, link)
        if (publication->port.host.port == port)
            return true;
    return false;
}

void published_remove(uint32_t id)
{
    AUTO_FREE struct publication *publication = find_by_id(id);
    if (!publication)
        return;
    audit(publication, AUDIT_REMOVED);
    loop_remove(&publication->watch);
    fd_close(&publication->watch.fd);
    list_remove(&publication->link);
    publication_count--;
}

void published_describe(struct buffer *entries)
{
    list_for_each (publication, &publications, struct publication, link) {
        buffer_printf(entries, "%c", NETWORK_ENTRY_PORT);
        published_port_print(entries, &publication->port);
        buffer_append(entries, "", 1);
    }
}
