#include "broker/net/veth.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/tcp.h>

#include "base/fd.h"
#include "broker/net/netlink.h"

#define CHAIN_NAME "wire"
#define SET_NAME "ports"
/* How nft knows that a set's keys are ports. The kernel only stores it. */
#define TYPE_INET_SERVICE 13
/* Whole TCP windows wait in the packet socket. */
#define SOCKET_BUFFER (8 * MIB)

static int table_owner = -1, packet_socket = -1;

static size_t begin_message(struct buffer *batch, uint16_t type, uint16_t flags)
{
    struct nfgenmsg body = {.nfgen_family = NFPROTO_NETDEV, .res_id = htons(NFNL_SUBSYS_NFTABLES)};
    struct nlmsghdr header = {.nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST | flags};
    return netlink_begin(batch, header, &body, sizeof(body));
}

/* Creates or deletes one object of nftables. */
static int commit(int socket, uint16_t command, const struct buffer *attributes)
{
    AUTO_BUFFER struct buffer batch = BUFFER_INIT(KIB);
    netlink_end(&batch, begin_message(&batch, NFNL_MSG_BATCH_BEGIN, 0));
    uint16_t flags = command == NFT_MSG_DELSETELEM ? 0 : NLM_F_CREATE | NLM_F_EXCL;
    size_t start = begin_message(&batch, NFNL_SUBSYS_NFTABLES << 8 | command, flags | NLM_F_ACK);
    buffer_append(&batch, attributes->data, attributes->size);
    netlink_end(&batch, start);
    netlink_end(&batch, begin_message(&batch, NFNL_MSG_BATCH_END, 0));
    return attributes->failed ? -ENOMEM : host_netlink_exchange(socket, &batch, NULL, NULL);
}

int veth_reserve(void)
{
    /* With protocol 0 it receives nothing until it is bound. */
    AUTO_CLOSE int packet_fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (packet_fd < 0)
        return -errno;
    AUTO_CLOSE int owner = host_netlink_open(NETLINK_NETFILTER);
    AUTO_BUFFER struct buffer table = BUFFER_INIT(KIB);
    netlink_put_text(&table, NFTA_TABLE_NAME, VETH_TABLE);
    netlink_put_u32(&table, NFTA_TABLE_FLAGS, htonl(NFT_TABLE_F_OWNER));
    int err = owner < 0 ? owner : commit(owner, NFT_MSG_NEWTABLE, &table);
    if (err)
        return err;
    table_owner = fd_take(&owner);
    packet_socket = fd_take(&packet_fd);
    return 0;
}

void veth_release(void)
{
    fd_close(&table_owner);
    fd_close(&packet_socket);
}

static int create_set(void)
{
    AUTO_BUFFER struct buffer set = BUFFER_INIT(KIB);
    netlink_put_text(&set, NFTA_SET_TABLE, VETH_TABLE);
    netlink_put_text(&set, NFTA_SET_NAME, SET_NAME);
    netlink_put_u32(&set, NFTA_SET_ID, 0);
    netlink_put_u32(&set, NFTA_SET_KEY_TYPE, htonl(TYPE_INET_SERVICE));
    netlink_put_u32(&set, NFTA_SET_KEY_LEN, htonl(sizeof(uint16_t)));
    return commit(table_owner, NFT_MSG_NEWSET, &set);
}

static int create_chain(const char *interface)
{
    AUTO_BUFFER struct buffer chain = BUFFER_INIT(KIB);
    netlink_put_text(&chain, NFTA_CHAIN_TABLE, VETH_TABLE);
    netlink_put_text(&chain, NFTA_CHAIN_NAME, CHAIN_NAME);
    netlink_put_text(&chain, NFTA_CHAIN_TYPE, "filter");
    size_t hook = netlink_begin_nested(&chain, NFTA_CHAIN_HOOK);
    netlink_put_u32(&chain, NFTA_HOOK_HOOKNUM, htonl(NF_NETDEV_INGRESS));
    netlink_put_u32(&chain, NFTA_HOOK_PRIORITY, 0);
    netlink_put_text(&chain, NFTA_HOOK_DEV, interface);
    netlink_end_nested(&chain, hook);
    return commit(table_owner, NFT_MSG_NEWCHAIN, &chain);
}

static void put_value(struct buffer *out, uint16_t type, const void *data, size_t size)
{
    size_t start = netlink_begin_nested(out, type);
    netlink_put(out, NFTA_DATA_VALUE, data, size);
    netlink_end_nested(out, start);
}

/* Appends an expression with the attributes in `data`, and empties that. */
static void put_expression(struct buffer *rule, const char *name, struct buffer *data)
{
    size_t start = netlink_begin_nested(rule, NFTA_LIST_ELEM);
    netlink_put_text(rule, NFTA_EXPR_NAME, name);
    netlink_put(rule, NFTA_EXPR_DATA | NLA_F_NESTED, data->data, data->size);
    netlink_end_nested(rule, start);
    rule->failed |= data->failed;
    buffer_truncate(data, 0);
}

/* In nft's words: tcp dport @ports drop */
static int create_rule(void)
{
    AUTO_BUFFER struct buffer rule = BUFFER_INIT(KIB);
    AUTO_BUFFER struct buffer data = BUFFER_INIT(KIB);
    netlink_put_text(&rule, NFTA_RULE_TABLE, VETH_TABLE);
    netlink_put_text(&rule, NFTA_RULE_CHAIN, CHAIN_NAME);
    size_t expressions = netlink_begin_nested(&rule, NFTA_RULE_EXPRESSIONS);

    netlink_put_u32(&data, NFTA_META_KEY, htonl(NFT_META_L4PROTO));
    netlink_put_u32(&data, NFTA_META_DREG, htonl(NFT_REG_1));
    put_expression(&rule, "meta", &data);

    netlink_put_u32(&data, NFTA_CMP_SREG, htonl(NFT_REG_1));
    netlink_put_u32(&data, NFTA_CMP_OP, htonl(NFT_CMP_EQ));
    put_value(&data, NFTA_CMP_DATA, &(uint8_t){IPPROTO_TCP}, sizeof(uint8_t));
    put_expression(&rule, "cmp", &data);

    netlink_put_u32(&data, NFTA_PAYLOAD_BASE, htonl(NFT_PAYLOAD_TRANSPORT_HEADER));
    netlink_put_u32(&data, NFTA_PAYLOAD_OFFSET, htonl(offsetof(struct tcphdr, dest)));
    netlink_put_u32(&data, NFTA_PAYLOAD_LEN, htonl(sizeof(uint16_t)));
    netlink_put_u32(&data, NFTA_PAYLOAD_DREG, htonl(NFT_REG_1));
    put_expression(&rule, "payload", &data);

    netlink_put_u32(&data, NFTA_LOOKUP_SREG, htonl(NFT_REG_1));
    netlink_put_text(&data, NFTA_LOOKUP_SET, SET_NAME);
    put_expression(&rule, "lookup", &data);

    netlink_put_u32(&data, NFTA_IMMEDIATE_DREG, htonl(NFT_REG_VERDICT));
    size_t immediate = netlink_begin_nested(&data, NFTA_IMMEDIATE_DATA);
    size_t verdict = netlink_begin_nested(&data, NFTA_DATA_VERDICT);
    netlink_put_u32(&data, NFTA_VERDICT_CODE, htonl(NF_DROP));
    netlink_end_nested(&data, verdict);
    netlink_end_nested(&data, immediate);
    put_expression(&rule, "immediate", &data);

    netlink_end_nested(&rule, expressions);
    return commit(table_owner, NFT_MSG_NEWRULE, &rule);
}

int veth_divert_port(uint16_t port, bool diverted)
{
    AUTO_BUFFER struct buffer change = BUFFER_INIT(KIB);
    netlink_put_text(&change, NFTA_SET_ELEM_LIST_TABLE, VETH_TABLE);
    netlink_put_text(&change, NFTA_SET_ELEM_LIST_SET, SET_NAME);
    size_t elements = netlink_begin_nested(&change, NFTA_SET_ELEM_LIST_ELEMENTS);
    size_t element = netlink_begin_nested(&change, NFTA_LIST_ELEM);
    put_value(&change, NFTA_SET_ELEM_KEY, &(uint16_t){htons(port)}, sizeof(port));
    netlink_end_nested(&change, element);
    netlink_end_nested(&change, elements);
    return commit(table_owner, diverted ? NFT_MSG_NEWSETELEM : NFT_MSG_DELSETELEM, &change);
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

int veth_take(const struct net_interface *interface)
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
        err = create_set() ?: create_chain(interface->name) ?: create_rule();
    if (!err)
        err = (int)errno_result(bind(packet_socket, (struct sockaddr *)&address, sizeof(address)));
    return err ? err : fd_take(&packet_socket);
}
