/*
 * Socket addresses as the system calls pass them (struct sockaddr), and their conversion to and from
 * endpoints.
 */
#pragma once

#include <linux/netlink.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/net/address.h"

/* The bytes after `size` are zero. */
struct socket_address {
    socklen_t size;
    union {
        sa_family_t family;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
        struct sockaddr_nl netlink;
        char bytes[sizeof(struct sockaddr_storage)];
    };
};

/* The wildcard of a family. */
static inline struct ip_address ip_address_any(int family)
{
    return family == AF_INET ? IP_ADDRESS_V4(0, 0, 0, 0) : (struct ip_address){{0}};
}

static inline int ip_address_family(const struct ip_address *address)
{
    return ip_address_is_v4(address) ? AF_INET : AF_INET6;
}

/* The four or sixteen bytes of the address in its own version. */
static inline struct iovec ip_address_span(const struct ip_address *address)
{
    size_t offset = ip_address_is_v4(address) ? IP_V4_OFFSET : 0;
    return (struct iovec){(void *)(address->bytes + offset), sizeof(*address) - offset};
}

/* `bytes` are four for AF_INET, else sixteen. */
static inline struct ip_address ip_address_from(int family, const void *bytes)
{
    struct ip_address address = ip_address_any(family);
    struct iovec span = ip_address_span(&address);
    memcpy(span.iov_base, bytes, span.iov_len);
    return address;
}

/* Reads `address` as one of `family`, whatever it says itself. */
static inline struct ip_endpoint endpoint_decode(int family, const struct socket_address *address)
{
    const void *bytes = family == AF_INET ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr;
    return (struct ip_endpoint){ip_address_from(family, bytes), ntohs(address->v4.sin_port)};
}

/* `scope` goes only with an address that needs one. */
static inline struct socket_address endpoint_encode(int family, const struct ip_endpoint *endpoint,
                                                    uint32_t scope)
{
    struct socket_address address = {.bytes = ""};
    address.family = (sa_family_t)family;
    address.v4.sin_port = htons(endpoint->port);
    if (family == AF_INET) {
        address.size = sizeof(address.v4);
        memcpy(&address.v4.sin_addr, endpoint->address.bytes + IP_V4_OFFSET, sizeof(address.v4.sin_addr));
        return address;
    }
    address.size = sizeof(address.v6);
    memcpy(&address.v6.sin6_addr, &endpoint->address, sizeof(address.v6.sin6_addr));
    if (IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr) || IN6_IS_ADDR_MC_LINKLOCAL(&address.v6.sin6_addr))
        address.v6.sin6_scope_id = scope;
    return address;
}
