#include "runtime/container/ports.h"

#include <errno.h>

#include "base/fd.h"
#include "base/net/endpoint.h"
#include "policy/published_port.h"
#include "protocol/control.h"

struct listener {
    int fd;
    uint16_t guest_port;
};

/* Returns the socket or -errno. [::] leaves IPv4 alone, so that it can be published beside 0.0.0.0. */
static int listen_at(const struct ip_endpoint *endpoint)
{
    int family = ip_address_family(&endpoint->address), on = 1;
    struct socket_address address = endpoint_encode(family, endpoint, 0);
    AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
        (family == AF_INET6 && setsockopt(fd, SOL_IPV6, IPV6_V6ONLY, &on, sizeof(on))) ||
        bind(fd, (struct sockaddr *)address.bytes, address.size) || listen(fd, SOMAXCONN))
        return -errno;
    return fd_take(&fd);
}

static int explain(int code, const char *text, uint16_t port, struct error *error)
{
    if (code == EADDRINUSE)
        return error_set(error, code, "--publish %s: the host's port %u is in use; choose another", text,
                         port);
    if (code == EACCES)
        return error_set(error, code,
                         "--publish %s: only root may listen on the host's port %u; choose a higher one",
                         text, port);
    if (code == EADDRNOTAVAIL)
        return error_set(error, code, "--publish %s: this host does not have that address", text);
    return error_system(error, code, "--publish %s", text);
}

int host_ports_open(struct host_ports *out, const struct policy_list *texts, struct error *error)
{
    out->listeners = BUFFER_INIT(PUBLISHED_PORTS_MAX * sizeof(struct listener));
    for (size_t i = 0; i < texts->count; i++) {
        struct published_port port;
        if (published_port_parse(texts->items[i], &port, error))
            return error_prefix(error, "--publish");
        struct listener *listener = buffer_extend(&out->listeners, sizeof(*listener));
        if (!listener)
            return error_set(error, E2BIG, "a sandbox can publish at most %d ports", PUBLISHED_PORTS_MAX);
        *listener = (struct listener){listen_at(&port.host), port.guest};
        if (listener->fd < 0)
            return explain(-listener->fd, texts->items[i], port.host.port, error);
    }
    return 0;
}

int host_ports_hand_over(const struct host_ports *ports, int connection, struct error *error)
{
    buffer_for_each (listener, &ports->listeners, struct listener) {
        struct control_request request = {.type = CONTROL_PUBLISH, .number = listener->guest_port};
        if (control_send(connection, request, listener->fd, error) ||
            control_await(connection, CONTROL_TIMEOUT, NULL, error))
            return -error->code;
    }
    return 0;
}

void host_ports_close(struct host_ports *ports)
{
    buffer_for_each (listener, &ports->listeners, struct listener)
        fd_close(&listener->fd);
    buffer_free(&ports->listeners);
}

int host_ports_check_fixed(const struct policy_list *texts, struct error *error)
{
    struct published_port port;
    for (size_t i = 0; i < texts->count; i++)
        if (!published_port_parse(texts->items[i], &port, error) && !port.host.port)
            return error_set(error, EINVAL, "--publish %s: only csbx up can choose a free port; give one",
                             texts->items[i]);
    return 0;
}
