#include "runtime/broker/network.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "runtime/mounts.h"

static bool is_same_file(const char *one, const char *other)
{
    struct stat a, b;
    return !stat(one, &a) && !stat(other, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A rootless engine runs csbx as the root of a user namespace, which maps fewer than all ids. */
static bool is_rootless(void)
{
    char map[128];
    return geteuid() ||
           (fd_read_text(AT_FDCWD, "/proc/self/uid_map", map, sizeof(map)) > 0 && !strstr(map, "4294967295"));
}

struct network_terms broker_network_terms(const struct sentry_setup *setup)
{
    static const enum link_kind links[] = {[NETWORK_PACKET] = LINK_PACKET, [NETWORK_RELAY] = LINK_RELAY};
    const struct oci_namespace *namespace = &setup->config->namespaces[OCI_NAMESPACE_NETWORK];
    const char *path = namespace->path;
    bool hosts = !namespace->given ||
                 (path && (is_same_file(path, "/proc/self/ns/net") || is_same_file(path, "/proc/1/ns/net")));
    return (struct network_terms){
        .automatic = setup->options.network == NETWORK_AUTO,
        .link = links[setup->options.network],
        .host_sockets = setup->options.host_sockets,
        .new_namespace = namespace->given && !path,
        .hosts_namespace = hosts,
        .shared = hosts || setup->config->in_pod || is_rootless(),
        .fd_folder = -1,
    };
}

int broker_network_prepare(struct network_terms *terms, struct error *error)
{
    if (terms->link == LINK_PACKET && terms->hosts_namespace)
        return error_set(
            error, EINVAL,
            "--network=packet would cut the host off from its own interface: give the container a "
            "network namespace, or use --network=relay");
    char text[16];
    bool known =
        fd_read_text(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", text, sizeof(text)) > 0;
    terms->first_unprivileged_port = known ? (unsigned)strtoul(text, NULL, 10) : IPPORT_RESERVED;
    terms->fd_folder = mounts_detach("/proc/self/fd", false, 0);
    return terms->fd_folder < 0 ? error_system(error, -terms->fd_folder, "/proc/self/fd") : 0;
}

static void on_request(struct loop_watch *watch, uint32_t events)
{
    if (!network_requests_serve(watch->fd))
        loop_remove(watch);
}

int broker_network_start(int channel, const struct network_terms *terms, struct error *error)
{
    static struct loop_watch requests;
    requests = (struct loop_watch){channel, on_request};
    network_requests_init(terms);
    int err = fcntl(channel, F_SETFL, O_NONBLOCK) ? -errno : loop_add(&requests, EPOLLIN);
    return err ? error_system(error, -err, "cannot serve the sentry's network requests") : 0;
}
