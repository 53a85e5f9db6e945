#include "sentry/net/link.h"

#include "sentry/net/interfaces.h"
#include "sentry/net/net.h"

int net_init(void)
{
    return 0;
}

void link_discover(void)
{
}

unsigned link_first_unprivileged_port(void)
{
    return IPPORT_RESERVED;
}

const struct transport *link_route(const struct ip_endpoint *destination, bool answered)
{
    return interfaces_is_local(&destination->address) ? &loopback_transport : NULL;
}

int link_expose(struct inet_socket *inet)
{
    return 0;
}

void link_withdraw(struct inet_socket *inet)
{
}

void link_resume(struct tcp_socket *listener)
{
}
