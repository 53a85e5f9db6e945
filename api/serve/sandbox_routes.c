/* Making a sandbox, its details, its network, and its end. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/serve/control.h"
#include "api/serve/routes.h"
#include "api/serve/templates.h"
#include "runtime/sandbox/network.h"

static bool has_idempotency_key(const struct instance *instance, const void *key)
{
    return !strcmp(instance->idempotency_key, key);
}

static int create(struct request *request)
{
    struct error *error = &request->error;
    const char *key = request_header(request, "Idempotency-Key") ?: "";
    if (key[strspn(key, "abcdefghijklmnopqrstuvwxyz0123456789-")] ||
        strlen(key) >= sizeof(request->instance->idempotency_key))
        return error_set(error, EINVAL, "Idempotency-Key is not up to 255 small letters, digits and hyphens");
    if (*key && (request->instance = registry_search(has_idempotency_key, key)))
        return strcmp(request->instance->request_text, buffer_text(&request->body))
                   ? error_set(error, EEXIST, "Idempotency-Key has been used for another request")
                   : control_reply_sandbox(request, MHD_HTTP_CREATED);

    char snapshot[SNAPSHOT_NAME_BYTES];
    int err = instance_create(request->body.size ? request->body.data : "{}", &request->instance, error);
    if (err)
        return err;
    struct instance *instance = request->instance;
    snprintf(instance->idempotency_key, sizeof(instance->idempotency_key), "%s", key);
    if (templates_find(instance->spec.template, snapshot, error) ||
        registry_start(instance, *snapshot ? snapshot : NULL, instance->spec.timeout, &instance->spec.network,
                       error))
        return -error->code;
    /* Nobody would learn its id. */
    if (!*key && request_is_abandoned(request))
        registry_stop(instance, error);
    return control_reply_sandbox(request, MHD_HTTP_CREATED);
}

static int kill_sandbox(struct request *request)
{
    return control_find(request) ?: registry_stop(request->instance, &request->error) ?: control_reply_nothing(request);
}

static void put_rules(struct json_writer *writer, const char *key, const struct buffer *rules)
{
    if (!rules->size)
        return;
    json_open_array(writer, key);
    for (size_t at = 0; at < rules->size; at += strlen(rules->data + at) + 1)
        json_put_string(writer, NULL, rules->data + at);
    json_close_array(writer);
}

/* Whether the operator allows anything, and the client has not denied all of it. */
static bool reaches_out(const struct sandbox_network *network)
{
    for (size_t at = 0; at < network->denied.size; at += strlen(network->denied.data + at) + 1)
        if (strstr(network->denied.data + at, "/0") && !network->excepted.size)
            return false;
    return network->allowed.size;
}

static int describe(struct request *request)
{
    CLEANUP(sandbox_network_free) struct sandbox_network network = {0};
    int err = control_open(request) ?: sandbox_describe_network(&request->sandbox, &network, &request->error);
    if (err)
        return err;
    const struct sandbox_spec *spec = &request->instance->spec;
    struct json_writer *writer = request_writer(request);
    json_open_object(writer, NULL);
    control_put_identity(writer, request->instance);
    control_put_tokens(writer, request->instance);
    control_put_state(writer, request->instance);
    json_put_boolean(writer, "allowInternetAccess", reaches_out(&network));
    json_open_object(writer, "network");
    put_rules(writer, "allowOut", &network.excepted);
    put_rules(writer, "denyOut", &network.denied);
    json_put_boolean(writer, "allowPublicTraffic", spec->is_public);
    if (*spec->host_mask)
        json_put_string(writer, "maskRequestHost", spec->host_mask);
    json_close_object(writer);
    json_open_object(writer, "lifecycle");
    json_put_string(writer, "onTimeout", spec->auto_pause ? "pause" : "kill");
    json_put_boolean(writer, "autoResume", spec->auto_resume);
    json_close_object(writer);
    json_close_object(writer);
    return request_reply_json(request, MHD_HTTP_OK);
}

static int update_network(struct request *request)
{
    CLEANUP(network_spec_free) struct network_spec network = {0};
    return control_open(request)
               ?: decode_network_update(request_json(request), &network)
               ?: instance_narrow_network(&request->sandbox, &network, &request->error)
               ?: control_reply_nothing(request);
}

const struct route sandbox_routes[] = {
    {"POST", "/sandboxes", ROUTE_CONTROL, .handle = create},
    {"POST", "/v2/sandboxes", ROUTE_CONTROL, .handle = create},
    {"PUT", "/sandboxes/*/network", ROUTE_CONTROL, .handle = update_network},
    {"GET", "/sandboxes/*", ROUTE_CONTROL, .handle = describe},
    {"DELETE", "/sandboxes/*", ROUTE_CONTROL, .handle = kill_sandbox},
    {0},
};
