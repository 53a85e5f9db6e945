#include "broker/net/filters.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/xfrm.h>
#include <netinet/ip.h>

#include "base/fd.h"
#include "base/map.h"
#include "broker/net/netlink.h"
#include "broker/net/veth.h"

#define MAX_BASE_CHAINS 256
#define MAIN_RULE_PRIORITY 32766
#define DEFAULT_RULE_PRIORITY 32767

struct search {
    bool found;
    size_t chain_count;
    uint64_t chains[MAX_BASE_CHAINS]; /* a hash for each nftables chain that has a hook */
};

/*
 * Whether a netlink dump finds anything. A failed dump counts as a find, unless the kernel lacks the
 * subsystem.
 */
static bool dump_finds(int protocol, uint16_t type, size_t header_size, netlink_visitor *visit,
                       struct search *search)
{
    struct tcmsg zeros = {0}; /* the largest header */
    int err = host_netlink_dump(protocol, type, (struct iovec){&zeros, header_size}, visit, search);
    return search->found || (err && err != -EPROTONOSUPPORT && err != -EOPNOTSUPP);
}

static uint32_t find_number(struct reader attributes, uint16_t type)
{
    return ntohl(netlink_find_u32(attributes, type));
}

static uint64_t hash_chain(uint8_t family, struct reader table, struct reader name)
{
    return hash_bytes(hash_bytes(family, table.data, table.size), name.data, name.size);
}

static void note_chain(struct reader body, void *context)
{
    struct search *search = context;
    struct nfgenmsg header;
    reader_copy(&body, &header, sizeof(header));
    struct reader table = netlink_find(body, NFTA_CHAIN_TABLE);
    bool ours = header.nfgen_family == NFPROTO_NETDEV && table.size == sizeof(VETH_TABLE) &&
                !memcmp(table.data, VETH_TABLE, table.size);
    if (ours || netlink_find(body, NFTA_CHAIN_HOOK).failed)
        return;
    if (find_number(body, NFTA_CHAIN_POLICY) != NF_ACCEPT || search->chain_count == MAX_BASE_CHAINS)
        search->found = true;
    else
        search->chains[search->chain_count++] =
            hash_chain(header.nfgen_family, table, netlink_find(body, NFTA_CHAIN_NAME));
}

/* Takes the next expression, and returns whether it has this name. */
static bool take_expression(struct reader *expressions, const char *name, struct reader *data)
{
    uint16_t type;
    struct reader expression;
    char found[16];
    if (!netlink_next_attribute(expressions, &type, &expression))
        return false;
    netlink_find_text(expression, NFTA_EXPR_NAME, found, sizeof(found));
    *data = netlink_find(expression, NFTA_EXPR_DATA);
    return !strcmp(found, name);
}

/* Whether an IPv4 rule starts by asking for a loopback address, as those of Docker's name server do. */
static bool is_for_loopback(struct reader expressions)
{
    struct reader load, comparison;
    if (!take_expression(&expressions, "payload", &load) ||
        !take_expression(&expressions, "cmp", &comparison))
        return false;
    uint32_t offset = find_number(load, NFTA_PAYLOAD_OFFSET);
    struct reader address = netlink_find(netlink_find(comparison, NFTA_CMP_DATA), NFTA_DATA_VALUE);
    return find_number(load, NFTA_PAYLOAD_BASE) == NFT_PAYLOAD_NETWORK_HEADER &&
           (offset == offsetof(struct iphdr, saddr) || offset == offsetof(struct iphdr, daddr)) &&
           find_number(comparison, NFTA_CMP_OP) == NFT_CMP_EQ && reader_u8(&address) == IN_LOOPBACKNET;
}

/* A chain without a hook is reached only through a rule in one that has. */
static void note_rule(struct reader body, void *context)
{
    struct search *search = context;
    struct nfgenmsg header;
    reader_copy(&body, &header, sizeof(header));
    if (header.nfgen_family == NFPROTO_IPV4 && is_for_loopback(netlink_find(body, NFTA_RULE_EXPRESSIONS)))
        return;
    uint64_t chain = hash_chain(header.nfgen_family, netlink_find(body, NFTA_RULE_TABLE),
                                netlink_find(body, NFTA_RULE_CHAIN));
    for (size_t i = 0; i < search->chain_count; i++)
        search->found |= search->chains[i] == chain;
}

static bool has_nftables_rules(struct search *search)
{
    const uint16_t subsystem = NFNL_SUBSYS_NFTABLES << 8;
    const size_t size = sizeof(struct nfgenmsg);
    return dump_finds(NETLINK_NETFILTER, subsystem | NFT_MSG_GETCHAIN, size, note_chain, search) ||
           (search->chain_count &&
            dump_finds(NETLINK_NETFILTER, subsystem | NFT_MSG_GETRULE, size, note_rule, search));
}

/* A namespace gets a table of the legacy iptables only when somebody asks for it. */
static bool has_legacy_tables(int proc_net)
{
    static const char *const lists[] = {"ip_tables_names", "ip6_tables_names"};
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
        char names[256];
        ssize_t size = fd_read_text(proc_net, lists[i], names, sizeof(names));
        if (size && size != -ENOENT)
            return true;
    }
    return false;
}

static void note_routing_rule(struct reader body, void *context)
{
    struct fib_rule_hdr rule;
    reader_copy(&body, &rule, sizeof(rule));
    uint32_t priority = netlink_find_u32(body, FRA_PRIORITY);
    bool is_stock = (priority == 0 && rule.table == RT_TABLE_LOCAL) ||
                    (priority == MAIN_RULE_PRIORITY && rule.table == RT_TABLE_MAIN) ||
                    (priority == DEFAULT_RULE_PRIORITY && rule.table == RT_TABLE_DEFAULT);
    ((struct search *)context)->found |= (rule.family == AF_INET || rule.family == AF_INET6) && !is_stock;
}

/* Frames from a packet socket do pass the root queueing discipline. */
static void note_qdisc(struct reader body, void *context)
{
    struct tcmsg qdisc;
    reader_copy(&body, &qdisc, sizeof(qdisc));
    ((struct search *)context)->found |= qdisc.tcm_parent == TC_H_INGRESS;
}

static void note_policy(struct reader body, void *context)
{
    ((struct search *)context)->found = true;
}

const char *network_filters_find(int proc_net)
{
    struct search search = {0};
    if (has_nftables_rules(&search))
        return "nftables rules";
    if (has_legacy_tables(proc_net))
        return "iptables rules";
    if (dump_finds(NETLINK_ROUTE, RTM_GETRULE, sizeof(struct fib_rule_hdr), note_routing_rule, &search))
        return "routing rules";
    if (dump_finds(NETLINK_ROUTE, RTM_GETQDISC, sizeof(struct tcmsg), note_qdisc, &search))
        return "traffic control filters";
    if (dump_finds(NETLINK_XFRM, XFRM_MSG_GETPOLICY, 0, note_policy, &search))
        return "IPsec policies";
    return NULL;
}

int network_filters_subscribe(void)
{
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = 1U << (NFNLGRP_NFTABLES - 1)};
    AUTO_CLOSE int fd = host_netlink_open(NETLINK_NETFILTER);
    if (fd < 0)
        return fd;
    return bind(fd, (struct sockaddr *)&address, sizeof(address)) ? -errno : fd_take(&fd);
}
