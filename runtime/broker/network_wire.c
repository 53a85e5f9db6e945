#include "runtime/broker/network_wire.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "base/fd.h"
#include "runtime/broker/network_netlink.h"

#define TABLE_NAME "csbx"
/* After every other chain, so that the namespace's own rules still count what they match. */
#define LAST_PRIORITY INT32_MAX
/* Whole TCP windows wait in the packet socket. */
#define SOCKET_BUFFER (8 * MIB)

static int table_owner = -1, packet_socket = -1;

static size_t begin_message(struct buffer *batch, uint16_t type, uint16_t flags)
{
    struct nfgenmsg body = {.nfgen_family = NFPROTO_NETDEV, .res_id = htons(NFNL_SUBSYS_NFTABLES)};
    struct nlmsghdr header = {.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags};
    return netlink_begin(batch, header, &body, sizeof(body));
}

/* Creates one object of nftables. */
static int create(int socket, uint16_t command, const struct buffer *attributes)
{
    AUTO_BUFFER struct buffer batch = BUFFER_INIT(KIB);
    netlink_end(&batch, begin_message(&batch, NFNL_MSG_BATCH_BEGIN, 0));
    size_t start =
        begin_message(&batch, NFNL_SUBSYS_NFTABLES << 8 | command, NLM_F_CREATE | NLM_F_EXCL | NLM_F_ACK);
    buffer_append(&batch, attributes->data, attributes->size);
    netlink_end(&batch, start);
    netlink_end(&batch, begin_message(&batch, NFNL_MSG_BATCH_END, 0));
    return attributes->failed ? -ENOMEM : host_netlink_exchange(socket, &batch, NULL, NULL);
}

int wire_reserve(void)
{
    /* With protocol 0 it receives nothing until it is bound. */
    AUTO_CLOSE int wire = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (wire < 0)
        return -errno;
    AUTO_CLOSE int owner = host_netlink_open(NETLINK_NETFILTER);
    AUTO_BUFFER struct buffer table = BUFFER_INIT(KIB);
    netlink_put_text(&table, NFTA_TABLE_NAME, TABLE_NAME);
    netlink_put_u32(&table, NFTA_TABLE_FLAGS, htonl(NFT_TABLE_F_OWNER));
    int err = owner < 0 ? owner : create(owner, NFT_MSG_NEWTABLE, &table);
    if (err)
        return err;
    table_owner = fd_take(&owner);
    packet_socket = fd_take(&wire);
    return 0;
}

static int hide_from_host(const char *name)
{
    AUTO_BUFFER struct buffer hook = BUFFER_INIT(KIB);
    netlink_put_u32(&hook, NFTA_HOOK_HOOKNUM, htonl(NF_NETDEV_INGRESS));
    netlink_put_u32(&hook, NFTA_HOOK_PRIORITY, htonl(LAST_PRIORITY));
    netlink_put_text(&hook, NFTA_HOOK_DEV, name);

    AUTO_BUFFER struct buffer chain = BUFFER_INIT(KIB);
    netlink_put_text(&chain, NFTA_CHAIN_TABLE, TABLE_NAME);
    netlink_put_text(&chain, NFTA_CHAIN_NAME, "wire");
    netlink_put_text(&chain, NFTA_CHAIN_TYPE, "filter");
    netlink_put_u32(&chain, NFTA_CHAIN_POLICY, htonl(NF_DROP));
    netlink_put(&chain, NFTA_CHAIN_HOOK | NLA_F_NESTED, hook.data, hook.size);
    return hook.failed ? -ENOMEM : create(table_owner, NFT_MSG_NEWCHAIN, &chain);
}

static int set_option(int level, int name, int value)
{
    return (int)errno_result(setsockopt(packet_socket, level, name, &value, sizeof(value)));
}

/* In a user namespace a buffer cannot be forced past the host's limit. */
static int set_buffer(int forced, int plain)
{
    return set_option(SOL_SOCKET, forced, SOCKET_BUFFER) ? set_option(SOL_SOCKET, plain, SOCKET_BUFFER) : 0;
}

int wire_take(const struct net_interface *interface)
{
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET,
        .sll_protocol = htons(ETH_P_ALL),
        .sll_ifindex = (int)interface->index,
    };
    if (packet_socket < 0)
        return -ENETDOWN;
    int err = set_option(SOL_PACKET, PACKET_VNET_HDR, true);
    if (!err)
        err = set_option(SOL_PACKET, PACKET_IGNORE_OUTGOING, true);
    if (!err)
        err = set_buffer(SO_RCVBUFFORCE, SO_RCVBUF);
    if (!err)
        err = set_buffer(SO_SNDBUFFORCE, SO_SNDBUF);
    if (!err)
        err = hide_from_host(interface->name);
    if (!err)
        err = (int)errno_result(bind(packet_socket, (struct sockaddr *)&address, sizeof(address)));
    return err ? err : fd_take(&packet_socket);
}
