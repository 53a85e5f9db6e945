/* Snapshots, forks, and what clients may ask about templates. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/serve/access.h"
#include "api/serve/control.h"
#include "api/serve/failure.h"
#include "api/serve/routes.h"
#include "api/serve/templates.h"
#include "base/text.h"
#include "runtime/sandbox/network.h"

#define MAX_FORKS 100
#define MAX_INFO_BYTES (256 * MIB)

static _Atomic size_t snapshots_under_way;

static void put_snapshot(struct json_writer *writer, const void *snapshot)
{
    char id[SNAPSHOT_NAME_BYTES];
    templates_client_id(snapshot, id);
    json_open_object(writer, NULL);
    json_put_string(writer, "snapshotID", id);
    json_put_strings(writer, "names", (const char *[]){id}, 1);
    json_close_object(writer);
}

/* `under_way` counts the caller's own. */
static int check_room(const char *snapshot, size_t under_way, struct error *error)
{
    AUTO_BUFFER struct buffer infos = BUFFER_INIT(MAX_INFO_BYTES);
    if (snapshot_list(&server.launch.place, &infos, error))
        return -error->code;
    size_t count = under_way;
    buffer_for_each (info, &infos, const struct snapshot_info)
        count += strcmp(info->name, snapshot) != 0 &&
                 templates_client_id(info->name, (char[SNAPSHOT_NAME_BYTES]){0});
    if (count <= server.max_snapshots)
        return 0;
    return error_set(error, EAGAIN,
                     "there are %zu snapshots, which is the server's --max-snapshots; delete one",
                     server.max_snapshots);
}

static int create(struct request *request)
{
    struct error *error = &request->error;
    char generated[21], snapshot[SNAPSHOT_NAME_BYTES], id[SNAPSHOT_NAME_BYTES];
    access_make_secret(generated, sizeof(generated));
    const char *name = json_string(json_member(request_json(request), "name"));
    if (json_result(&request->document) || control_open(request))
        return -error->code;
    if (!templates_client_name(*name ? name : generated, snapshot) || !templates_client_id(snapshot, id))
        return error_set(error, EINVAL,
                         "name: \"%s\" is not NAME[:TAG], of up to 110 letters, digits, _ and -",
                         TEXT_SHOW(name));
    if (templates_is_operators(id))
        return error_set(error, EEXIST, "name: \"%s\" is a template of the operator's", TEXT_SHOW(name));
    int err = check_room(snapshot, ++snapshots_under_way, error)
                  ?: snapshot_replace(&request->sandbox, snapshot, NULL, error);
    snapshots_under_way--;
    if (err)
        return err;
    put_snapshot(request_writer(request), snapshot);
    return request_reply_json(request, MHD_HTTP_CREATED);
}

/* A name without a tag stands for all of its tags. */
static bool has_name(const char *snapshot, const char *name)
{
    char wanted[SNAPSHOT_NAME_BYTES];
    if (!templates_client_name(name, wanted))
        return false;
    return strchr(name, ':') ? !strcmp(snapshot, wanted)
                             : !strncmp(snapshot, wanted, strrchr(wanted, '.') + 1 - wanted);
}

static int list(struct request *request)
{
    AUTO_BUFFER struct buffer infos = BUFFER_INIT(MAX_INFO_BYTES), items = BUFFER_INIT(MAX_INFO_BYTES);
    const char *id = request_query(request, "sandboxID"), *name = request_query(request, "name");
    char source[sizeof(request->instance->name)];
    snprintf(source, sizeof(source), INSTANCE_NAME_PREFIX "%.*s", INSTANCE_PUBLIC_DIGITS, id ?: "");
    if (snapshot_list(&server.launch.place, &infos, &request->error))
        return -request->error.code;
    buffer_for_each (info, &infos, const struct snapshot_info)
        if (templates_client_id(info->name, (char[SNAPSHOT_NAME_BYTES]){0}) &&
            (!id || !strcmp(info->sandbox, source)) && (!name || has_name(info->name, name)))
            buffer_append(&items, &(struct page_item){info->created, info->name, info->name},
                          sizeof(struct page_item));
    return control_reply_page(request, &items, true, put_snapshot);
}

static int delete_snapshot(struct request *request)
{
    char snapshot[SNAPSHOT_NAME_BYTES];
    const char *id = request->parameter;
    int err = templates_client_name(id, snapshot)
                  ? snapshot_delete(&server.launch.place, snapshot, &request->error)
                  : -ENOENT;
    if (err != -ENOENT)
        return err ?: control_reply_nothing(request);
    if (templates_is_operators(id))
        return error_set(&request->error, EACCES, "\"%s\" is a template of the operator's", TEXT_SHOW(id));
    return error_set(&request->error, ENOENT, "there is no snapshot \"%s\"", TEXT_SHOW(id));
}

static int find_alias(struct request *request)
{
    if (templates_find(request->parameter, (char[SNAPSHOT_NAME_BYTES]){0}, &request->error))
        return -request->error.code;
    struct json_writer *writer = request_writer(request);
    json_open_object(writer, NULL);
    json_put_string(writer, "templateID", request->parameter);
    json_put_boolean(writer, "public", false);
    json_close_object(writer);
    return request_reply_json(request, MHD_HTTP_OK);
}

static void list_rules(const struct buffer *rules, struct buffer *out)
{
    *out = BUFFER_INIT(MIB);
    for (size_t at = 0; at < rules->size; at += strlen(rules->data + at) + 1)
        buffer_append(out, &(const char *){rules->data + at}, sizeof(const char *));
}

static void start_fork(struct request *request, const char *snapshot, int64_t timeout,
                       const struct network_spec *network)
{
    struct json_writer *writer = &request->writer;
    struct instance *copy = NULL;
    struct error error;
    json_open_object(writer, NULL);
    if (instance_create(request->instance->request_text, &copy, &error) ||
        registry_start(copy, snapshot, timeout, network, &error)) {
        failure_put(writer, "error", &error);
    } else {
        json_open_object(writer, "sandbox");
        control_put_identity(writer, copy);
        control_put_tokens(writer, copy);
        json_close_object(writer);
    }
    json_close_object(writer);
    registry_release(copy);
}

/* A copy has its source's files, variables and metadata, and the network rules that are in force there now.
 */
static int fork_sandbox(struct request *request)
{
    struct error *error = &request->error;
    struct json wanted = json_member(request_json(request), "count");
    int64_t count = json_present(wanted) ? json_signed(wanted, 1, MAX_FORKS) : 1;
    int64_t timeout = decode_timeout(json_member(request_json(request), "timeout"));
    CLEANUP(sandbox_network_free) struct sandbox_network rules = {0};
    CLEANUP(network_spec_free) struct network_spec network = {0};
    char snapshot[SNAPSHOT_NAME_BYTES];
    int err = json_result(&request->document) ?: control_open(request) ?: sandbox_describe_network(&request->sandbox, &rules, error);
    if (err)
        return err;
    list_rules(&rules.denied, &network.denied);
    list_rules(&rules.excepted, &network.excepted);
    if (network.denied.failed || network.excepted.failed)
        return error_set(error, ENOMEM, "out of memory");
    if (templates_take_temporary(&request->sandbox, snapshot, error))
        return -error->code;

    json_open_array(request_writer(request), NULL);
    while (count-- && !request_is_abandoned(request))
        start_fork(request, snapshot, timeout, &network);
    json_close_array(&request->writer);
    templates_drop_temporary(snapshot);
    return request_reply_json(request, MHD_HTTP_CREATED);
}

const struct route snapshot_routes[] = {
    {"POST", "/sandboxes/*/snapshots", ROUTE_CONTROL, .handle = create},
    {"POST", "/sandboxes/*/fork", ROUTE_CONTROL, .handle = fork_sandbox},
    {"GET", "/snapshots", ROUTE_CONTROL, .handle = list},
    {"GET", "/templates/aliases/**", ROUTE_CONTROL, .handle = find_alias},
    {"DELETE", "/templates/**", ROUTE_CONTROL, .handle = delete_snapshot},
    {0},
};
