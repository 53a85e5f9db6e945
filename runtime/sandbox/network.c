#include "runtime/sandbox/network.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "policy/published_port.h"
#include "protocol/network_control.h"
#include "runtime/container/ports.h"

int sandbox_dial(const struct sandbox *sandbox, uint16_t port, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return error_system(error, errno, "socketpair");
    AUTO_CLOSE int own = ends[0], brokers = ends[1];
    if (fcntl(brokers, F_SETFL, O_NONBLOCK))
        return error_system(error, errno, "socketpair");
    return sandbox_ask(sandbox, (struct control_request){.type = CONTROL_DIAL, .number = port}, brokers,
                       error)
               ?: fd_take(&own);
}

static void add_entries(struct buffer *entries, enum network_entry kind, const struct policy_list *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        network_entry_add(entries, kind, texts->items[i]);
}

/* Has the broker apply `entries`, and replaces them with its reply. */
static int exchange(const struct sandbox *sandbox, struct buffer *entries, struct error *error)
{
    if (entries->failed)
        return error_set(error, E2BIG, "too many network rules");
    AUTO_CLOSE int fd = memfd_create("csbx-network", MFD_CLOEXEC);
    int err = fd < 0 ? -errno : fd_write_all(fd, entries->data, entries->size);
    if (err)
        return error_system(error, -err, "cannot pass on the network rules");
    if (sandbox_ask(sandbox, (struct control_request){.type = CONTROL_NETWORK}, fd, error))
        return -error->code;
    buffer_truncate(entries, 0);
    err = lseek(fd, 0, SEEK_SET) ? -errno : buffer_read_fd(entries, fd);
    return err ? error_system(error, -err, "cannot read the network rules") : 0;
}

static int check_room(const struct sandbox *sandbox, const struct sandbox_network_change *change,
                      struct error *error)
{
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(NETWORK_ENTRIES_MAX_BYTES);
    if (exchange(sandbox, &entries, error))
        return -error->code;
    size_t count = change->publish.count;
    for (const char *entry = NULL; (entry = network_entry_next(&entries, entry));)
        count += *entry == NETWORK_ENTRY_PORT;
    if (count > PUBLISHED_PORTS_MAX + change->unpublish.count)
        return error_set(error, E2BIG, "a sandbox can publish at most %d ports", PUBLISHED_PORTS_MAX);
    return 0;
}

int sandbox_update_network(const struct sandbox *sandbox, const struct sandbox_network_change *change,
                           struct error *error)
{
    CLEANUP(host_ports_close) struct host_ports ports;
    if (host_ports_open(&ports, &change->publish, error) ||
        (change->publish.count && check_room(sandbox, change, error)))
        return -error->code;
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(NETWORK_ENTRIES_MAX_BYTES);
    if (change->revoke_all)
        network_entry_add(&entries, NETWORK_ENTRY_REVOKE_ALL, "");
    add_entries(&entries, NETWORK_ENTRY_REVOKE, &change->revoke);
    add_entries(&entries, NETWORK_ENTRY_ALLOW, &change->allow);
    add_entries(&entries, NETWORK_ENTRY_UNPUBLISH, &change->unpublish);
    if (exchange(sandbox, &entries, error))
        return -error->code;
    if (!change->publish.count)
        return 0;
    AUTO_CLOSE int connection = sandbox_connect(sandbox, error);
    return connection < 0 ? connection : host_ports_hand_over(&ports, connection, error);
}

int sandbox_narrow_rules(const struct sandbox *sandbox, const struct policy_list *denied,
                         const struct policy_list *excepted, struct error *error)
{
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(NETWORK_ENTRIES_MAX_BYTES);
    network_entry_add(&entries, NETWORK_ENTRY_WIDEN, "");
    add_entries(&entries, NETWORK_ENTRY_DENY, denied);
    add_entries(&entries, NETWORK_ENTRY_EXCEPT, excepted);
    return exchange(sandbox, &entries, error);
}

static bool collect(const struct buffer *entries, enum network_entry kind, struct buffer *out)
{
    *out = BUFFER_INIT(NETWORK_ENTRIES_MAX_BYTES);
    for (const char *entry = NULL; (entry = network_entry_next(entries, entry));)
        if (*entry == (char)kind)
            buffer_append(out, entry + 1, strlen(entry));
    return !out->failed;
}

int sandbox_describe_network(const struct sandbox *sandbox, struct sandbox_network *out, struct error *error)
{
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(NETWORK_ENTRIES_MAX_BYTES);
    if (exchange(sandbox, &entries, error))
        return -error->code;
    bool whole = collect(&entries, NETWORK_ENTRY_PORT, &out->ports) &&
                 collect(&entries, NETWORK_ENTRY_ALLOW, &out->allowed) &&
                 collect(&entries, NETWORK_ENTRY_DENY, &out->denied) &&
                 collect(&entries, NETWORK_ENTRY_EXCEPT, &out->excepted);
    return whole ? 0 : error_system(error, ENOMEM, "cannot hold the network rules");
}

void sandbox_network_free(struct sandbox_network *network)
{
    buffer_free(&network->ports);
    buffer_free(&network->allowed);
    buffer_free(&network->denied);
    buffer_free(&network->excepted);
}
