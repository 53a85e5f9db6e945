#include "broker/net/network.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/loop.h"
#include "base/mounts.h"
#include "base/same_file.h"
#include "broker/control/workload.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"
#include "broker/egress/resolver.h"
#include "broker/egress/routing.h"
#include "broker/net/changes.h"
#include "broker/results/outcome.h"
#include "broker/spawn/privileges.h"
#include "policy/quantity.h"

static int fd_directory = -1;
static bool changeable;

static bool needs_guard(const struct policy *policy)
{
    const struct policy_ceilings *ceilings = &policy->ceilings;
    return policy->network.layer_count || policy->secrets.count || policy->proxy || ceilings->net_rate ||
           ceilings->net_quota || ceilings->net_connections || policy->audit || policy->report ||
           policy->report_fd;
}

static bool has_writable_bind(const struct oci_config *config)
{
    for (const struct oci_mount *mount = config->mounts; mount < config->mounts + config->mount_count;
         mount++)
        if (mount->type == OCI_MOUNT_BIND && !(mount->flags & MS_RDONLY) && !mount->copy_on_write)
            return true;
    return false;
}

struct network_settings broker_network_settings(const struct sandbox_setup *setup, bool inherited)
{
    static const enum link_kind links[] = {
        [NETWORK_PACKET] = LINK_PACKET, [NETWORK_RELAY] = LINK_RELAY, [NETWORK_OUTWARD] = LINK_OUTWARD};
    bool outward = setup->options.network == NETWORK_OUTWARD;
    const struct oci_namespace *namespace = &setup->config->namespaces[OCI_NAMESPACE_NETWORK];
    const char *path = namespace->path;
    bool hosts = inherited || (path && same_file_at(path, "/proc/1/ns/net"));
    return (struct network_settings){
        .automatic = setup->options.network == NETWORK_AUTO,
        .link = links[setup->options.network],
        .host_sockets = setup->options.host_sockets,
        .has_writable_bind = has_writable_bind(setup->config),
        .in_pod = setup->config->in_pod,
        .guarded = outward || needs_guard(setup->policy),
        .outward = outward,
        .publishes = outward && (!setup->anonymous || setup->policy->published.count),
        .changeable = !setup->anonymous,
        .policy = setup->policy,
        .new_namespace = namespace->given && !path,
        .hosts_namespace = hosts,
        .shared = hosts || setup->config->in_pod || privileges_are_rootless(),
        .fd_directory = -1,
        .proc_net = -1,
    };
}

int broker_network_prepare(struct network_settings *settings, struct error *error)
{
    if (settings->link == LINK_PACKET && settings->hosts_namespace)
        return error_set(error, EINVAL,
                         "--network=packet would show the sentry all traffic of the host's interface: give "
                         "the container a "
                         "network namespace, or use --network=relay");
    if (settings->link == LINK_PACKET && settings->guarded)
        return error_set(
            error, EINVAL,
            "--network=packet would take traffic past the network rules, ceilings, audit log and "
            "report: use --network=relay");
    char text[16];
    bool known =
        fd_read_text(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", text, sizeof(text)) > 0;
    settings->first_unprivileged_port = known ? (unsigned)strtoul(text, NULL, 10) : IPPORT_RESERVED;
    settings->fd_directory = mounts_detach("/proc/self/fd", false, 0);
    if (settings->fd_directory < 0)
        return error_system(error, -settings->fd_directory, "/proc/self/fd");
    fd_directory = settings->fd_directory;
    changeable = settings->changeable;
    if (network_may_take_veth(settings)) {
        settings->proc_net = mounts_detach("/proc/self/net", false, 0);
        if (settings->proc_net < 0)
            return error_system(error, -settings->proc_net, "/proc/self/net");
    }
    if (!settings->guarded)
        return 0;
    flows_init(settings->outward);
    routing_init(settings->proxy, settings->proxy_in_environment);
    int err = gate_init(settings->policy, error);
    if (!err && settings->outward)
        broker_network_settle();
    return err;
}

void broker_network_settle(void)
{
    resolver_read_files(fd_directory, changeable);
}

static void report_undelivered(uint64_t bytes)
{
    char text[160];
    int length = snprintf(text, sizeof(text),
                          "up to %" PRIu64 " bytes that the job had sent did not reach their peer", bytes);
    if (!workload_is_drain_cut_short())
        snprintf(text + length, sizeof(text) - (size_t)length, ", which took nothing for %s",
                 quantity_format(QUANTITY_DURATION, DRAIN_STALL_TIMEOUT).text);
    /* A signal that has killed the job stays the reason for its end. */
    if (workload_exit_signal() && !outcome_is_stopped())
        log_warning("%s", text);
    else
        outcome_note_loss(text);
}

void broker_network_finish(bool drains)
{
    flows_release_all();
    while (drains && flows_remain() && !workload_is_drain_cut_short() && !loop_turn())
        continue;
    uint64_t undelivered = flows_destroy_all() + workload_undelivered();
    if (undelivered)
        report_undelivered(undelivered);
}

static void on_request(struct loop_watch *watch, uint32_t events)
{
    if (!network_requests_serve(watch->fd))
        loop_remove(watch);
}

int broker_network_start(int channel, const struct network_settings *settings, struct error *error)
{
    static struct loop_watch requests;
    requests = (struct loop_watch){channel, on_request};
    network_requests_init(settings);
    network_changes_init(settings);
    int err = fcntl(channel, F_SETFL, O_NONBLOCK) ? -errno : loop_add(&requests, EPOLLIN);
    return err ? error_system(error, -err, "cannot serve the sentry's network requests") : 0;
}
