#include "broker/net/changes.h"

#include <errno.h>
#include <unistd.h>

#include "base/fd.h"
#include "broker/audit/sink.h"
#include "broker/egress/flow.h"
#include "broker/egress/gate.h"
#include "broker/egress/published.h"
#include "broker/egress/resolver.h"
#include "policy/egress_change.h"

static struct network_settings settings;

void network_changes_init(const struct network_settings *given)
{
    settings = *given;
}

/* Records each rule of `layer` that `other` lacks. Returns whether there is one. */
static bool audit_missing(const struct egress_layer *layer, const struct egress_layer *other,
                          enum audit_rule kind, enum audit_action action)
{
    bool found = false;
    for (size_t i = 0; i < layer->count; i++) {
        if (egress_layer_find(other, &layer->rules[i]))
            continue;
        enum audit_rule rule = layer->rules[i].glob ? AUDIT_ALLOW_HTTP : kind;
        audit_sink_add((struct audit_actor){0},
                       (struct audit_record){AUDIT_UPDATE, action, rule, .subject = layer->rules[i].text});
        found = true;
    }
    return found;
}

/* Returns whether the change takes anything away. */
static bool audit_change(const struct egress_rules *old, const struct egress_rules *new)
{
    bool narrows = audit_missing(&old->layers[0], &new->layers[0], AUDIT_ALLOW_NET, AUDIT_REMOVED);
    audit_missing(&new->layers[0], &old->layers[0], AUDIT_ALLOW_NET, AUDIT_ADDED);
    audit_missing(&old->denied, &new->denied, AUDIT_DENY_NET, AUDIT_REMOVED);
    narrows |= audit_missing(&new->denied, &old->denied, AUDIT_DENY_NET, AUDIT_ADDED);
    narrows |= audit_missing(&old->excepted, &new->excepted, AUDIT_EXCEPT_NET, AUDIT_REMOVED);
    audit_missing(&new->excepted, &old->excepted, AUDIT_EXCEPT_NET, AUDIT_ADDED);
    return narrows;
}

/* Returns the id of the port that a NETWORK_ENTRY_UNPUBLISH names, or 0 with `error` set. */
static uint32_t find_port(const char *entry, struct error *error)
{
    struct published_port port;
    if (published_port_parse_host(entry + 1, &port, error))
        return 0;
    error_set(error, EINVAL, "port %.80s is not published (csbx network lists those that are)", entry + 1);
    return published_find(&port);
}

static int apply(const struct buffer *entries, struct error *error)
{
    const struct egress_rules *old = gate_rules();
    CLEANUP(egress_rules_free) struct egress_rules rules;
    if (egress_rules_change(old, entries, &rules, error))
        return -error->code;
    for (const char *entry = NULL; (entry = network_entry_next(entries, entry));)
        if (*entry == NETWORK_ENTRY_UNPUBLISH && !find_port(entry, error))
            return -error->code;

    bool narrows = audit_change(old, &rules);
    for (const char *entry = NULL; (entry = network_entry_next(entries, entry));) {
        if (*entry == NETWORK_ENTRY_UNPUBLISH)
            published_remove(find_port(entry, error));
        narrows |= *entry == NETWORK_ENTRY_UNPUBLISH;
    }
    gate_swap_rules(&rules);
    if (settings.outward)
        gate_seal(egress_allows_nothing(gate_rules()));
    resolver_follow_rules();
    if (narrows)
        flows_review();
    return 0;
}

static void describe_layer(struct buffer *entries, const struct egress_layer *layer, enum network_entry kind)
{
    for (size_t i = 0; i < layer->count; i++)
        network_entry_add(entries, kind, layer->rules[i].text);
}

static int exchange_entries(int fd, struct error *error)
{
    AUTO_BUFFER struct buffer entries = BUFFER_INIT(NETWORK_ENTRIES_MAX_BYTES);
    int err = lseek(fd, 0, SEEK_SET) ? -errno : buffer_read_fd(&entries, fd);
    if (err)
        return error_system(error, -err, "the broker cannot read the change");
    if (entries.size && apply(&entries, error))
        return -error->code;

    buffer_truncate(&entries, 0);
    published_describe(&entries);
    describe_layer(&entries, &gate_rules()->layers[0], NETWORK_ENTRY_ALLOW);
    describe_layer(&entries, &gate_rules()->denied, NETWORK_ENTRY_DENY);
    describe_layer(&entries, &gate_rules()->excepted, NETWORK_ENTRY_EXCEPT);
    err = ftruncate(fd, 0) || lseek(fd, 0, SEEK_SET) ? -errno : fd_write_all(fd, entries.data, entries.size);
    if (err || entries.failed)
        return error_system(error, err ? -err : ENOMEM, "the broker cannot say what is in force");
    return 0;
}

int network_changes_serve(const struct control_request *request, int *attached, struct error *error)
{
    if (*attached < 0)
        return error_set(error, EMFILE, "the broker could not take the request's descriptor");
    if (request->type == CONTROL_NETWORK)
        return exchange_entries(*attached, error);
    if (!settings.publishes)
        return error_set(error, EPERM, "a container's ports are published by its engine");
    uint16_t port = (uint16_t)request->number;
    return (request->type == CONTROL_PUBLISH ? published_add : published_dial)(attached, port, error);
}
