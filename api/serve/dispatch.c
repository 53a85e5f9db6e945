#include "api/serve/dispatch.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/serve/access.h"
#include "api/serve/clients.h"
#include "api/serve/connect.h"
#include "api/serve/failure.h"
#include "api/serve/monitoring.h"
#include "api/serve/registry.h"
#include "api/serve/routes.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#define MAX_CONTROL_BODY_BYTES (256 * KIB) /* fits in a label */
#define MAX_MESSAGE_BYTES (8 * MIB)
/* This much of a refused body is read, so that its connection can be kept. */
#define MAX_DISCARDED_BYTES (64 * KIB)

static int report_running(struct request *request)
{
    return request_reply(request, MHD_HTTP_NO_CONTENT, NULL, NULL, 0);
}

static int refuse_unsupported(struct request *request)
{
    return error_set(&request->error, ENOSYS, "csbx serve does not support %s %s (see docs/serve.md)",
                     TEXT_SHOW(request->method), TEXT_SHOW(request->path));
}

static int refuse_builds(struct request *request)
{
    return error_set(&request->error, ENOSYS,
                     "csbx serve does not build or tag templates: take a snapshot of a sandbox, or have the "
                     "operator add an image with `csbx snapshot import`");
}

static const struct route other_control_routes[] = {
    {NULL, "/templates**", ROUTE_CONTROL, .begin = refuse_builds},
    {NULL, "/v2/templates**", ROUTE_CONTROL, .begin = refuse_builds},
    {NULL, "/v3/templates**", ROUTE_CONTROL, .begin = refuse_builds},
    {0},
};

static const struct route other_envd_routes[] = {
    {"GET", "/health", ROUTE_ENVD, .handle = report_running},
    {"POST", "/process.Process/StreamInput", ROUTE_STREAM, .begin = refuse_unsupported},
    {"POST", "/process.Process/*", ROUTE_UNARY, .begin = refuse_unsupported},
    {"POST", "/filesystem.Filesystem/*", ROUTE_UNARY, .begin = refuse_unsupported},
    {0},
};

static const struct route unknown_control_route = {NULL, "**", ROUTE_CONTROL, .begin = refuse_unsupported};
static const struct route unknown_envd_route = {NULL, "**", ROUTE_ENVD, .begin = refuse_unsupported};

static const struct route *const control_tables[] = {
    monitoring_routes, listing_routes,  usage_routes,         lifecycle_routes,
    sandbox_routes,    snapshot_routes, other_control_routes, NULL};
static const struct route *const envd_tables[] = {command_routes, file_routes, other_envd_routes, NULL};

static bool matches(const struct route *route, struct request *request)
{
    const char *star = strchr(route->path, '*');
    if (route->method && strcmp(route->method, request->method) != 0)
        return false;
    if (!star)
        return !strcmp(route->path, request->path);
    if (strncmp(route->path, request->path, (size_t)(star - route->path)) != 0)
        return false;
    const char *name = request->path + (star - route->path);
    bool takes_all = star[1] == '*';
    size_t length = takes_all ? strlen(name) : strcspn(name, "/");
    snprintf(request->parameter, sizeof(request->parameter), "%.*s", (int)length, name);
    return takes_all || !strcmp(star + 1, name + length);
}

static const struct route *find_route(const struct route *const *tables, struct request *request)
{
    for (; *tables; tables++)
        for (const struct route *route = *tables; route->path; route++)
            if (matches(route, request))
                return route;
    return NULL;
}

/* Sets the route, and puts in `target` the sandbox and the port that the Host or E2B's two headers name. */
static int route_request(struct request *request, struct target_host *target)
{
    decode_host(request_header(request, MHD_HTTP_HEADER_HOST) ?: "", server.domain, target);
    const struct target_host host = *target;
    const char *id = request_header(request, "E2B-Sandbox-Id"),
               *port = request_header(request, "E2B-Sandbox-Port");
    if (id && !host.sandbox[0]) {
        int number = port ? egress_number_parse(port, strlen(port), UINT16_MAX) : ENVD_PORT;
        if (number <= 0)
            return error_set(&request->error, EINVAL, "E2B-Sandbox-Port is not a port");
        snprintf(target->sandbox, sizeof(target->sandbox), "%s", id);
        target->port = (uint16_t)number;
    }
    if (target->sandbox[0] && target->port != ENVD_PORT) {
        request->route = &port_route;
        request->port = target->port;
        snprintf(request->parameter, sizeof(request->parameter), "%s", target->sandbox);
    } else {
        bool for_envd = target->sandbox[0] || !strcmp(request->path, "/files");
        request->route = for_envd ? find_route(envd_tables, request) ?: &unknown_envd_route : find_route(control_tables, request) ?: &unknown_control_route;
        if (strstr(client_target(request->client), "%00"))
            return error_set(&request->error, EINVAL, "the address has a NUL");
    }
    return access_check_origin(request, &host);
}

static size_t max_body_bytes(const struct request *request)
{
    enum route_kind kind = request->route->kind;
    return kind == ROUTE_UNARY || kind == ROUTE_STREAM ? MAX_MESSAGE_BYTES : MAX_CONTROL_BODY_BYTES;
}

static int refuse_size(struct request *request)
{
    return error_set(&request->error, E2BIG, "the request's body exceeds %zu KiB",
                     max_body_bytes(request) / KIB);
}

static uint64_t announced_size(const struct request *request)
{
    return strtoull(request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH) ?: "0", NULL, 10);
}

static int check_framing(struct request *request)
{
    const char *coding = request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    if (coding &&
        (strcasecmp(coding, "chunked") != 0 || request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH))) {
        request->discarded = UINT64_MAX / 2; /* where this request ends is unknown */
        return error_set(&request->error, EINVAL, "a body must be either chunked or of a Content-Length");
    }
    return 0;
}

static int check_body_type(struct request *request)
{
    enum route_kind kind = request->route->kind;
    const char *type = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "";
    const char *wanted = kind == ROUTE_STREAM ? CONNECT_STREAM_TYPE : "application/json";
    if ((kind == ROUTE_UNARY || kind == ROUTE_STREAM) && strncasecmp(type, wanted, strlen(wanted)) != 0)
        return request_fail(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "send the call as %s", wanted);
    return announced_size(request) > max_body_bytes(request) ? refuse_size(request) : 0;
}

static int enter_sandbox(struct request *request, const char *id)
{
    bool wakes = request->route->handle != report_running;
    return access_find_sandbox(request, id)
               ?: instance_enter(request->instance, &request->sandbox, wakes, &request->error)
                  ?: request->route->kind == ROUTE_PORT ? 0 : access_choose_user(request);
}

static int begin(struct request *request)
{
    struct target_host target;
    if (check_framing(request) || route_request(request, &target))
        return -request->error.code;
    if (client_is_surplus(request->client))
        return error_set(&request->error, EAGAIN,
                         "the server has %zu connections, which is its --max-connections",
                         server.max_connections);
    const struct route *route = request->route;
    int err = route->kind == ROUTE_CONTROL ? access_check_key(request)
              : route->kind == ROUTE_OPEN  ? 0
                                           : enter_sandbox(request, target.sandbox);
    if (!err && route->begin)
        err = route->begin(request);
    return err || route->receive ? err : check_body_type(request);
}

static int receive(struct request *request, const char *data, size_t size)
{
    if (request->route->receive) {
        client_set_phase(request->client, CLIENT_SERVED);
        int err = request->route->receive(request, data, size);
        client_set_phase(request->client, err ? CLIENT_ASKING : CLIENT_UPLOADING);
        return err;
    }
    buffer_append(&request->body, data, size);
    return request->body.failed || request->body.size > max_body_bytes(request) ? refuse_size(request) : 0;
}

static int parse_body(struct request *request)
{
    struct reader body = READER_INIT(buffer_text(&request->body), request->body.size);
    if (request->route->kind == ROUTE_STREAM && decode_envelope(&body, &request->error))
        return -request->error.code;
    if (!body.size)
        body = READER_INIT("{}", 2);
    if (!json_parse(&request->document, (const char *)body.data, body.size, &request->error) &&
        !json_is(request_json(request), JSON_OBJECT))
        return error_set(&request->error, EINVAL, "the body is not a JSON object");
    return json_result(&request->document);
}

static void note_reply(const struct request *request)
{
    monitoring_count_reply(request->status);
    if (request->status == MHD_HTTP_INTERNAL_SERVER_ERROR && request->failed)
        log_warning("%s %s: %s", TEXT_SHOW(request->method), request->route ? request->route->path : "",
                    request->error.text);
}

/* Replies while the body may still be arriving, and has the connection closed. */
static enum MHD_Result interrupt(struct request *request)
{
    AUTO_BUFFER struct buffer body = BUFFER_INIT(MIB);
    const char *type = failure_format(request, &body);
    note_reply(request);
    client_interrupt(request->client, request->status, type, body.data, body.size);
    return MHD_NO;
}

static enum MHD_Result finish(struct request *request)
{
    client_set_phase(request->client, CLIENT_SERVED);
    const struct route *route = request->route;
    if (!request->failed)
        request->failed = (!route->receive && parse_body(request)) || route->handle(request);
    if (request->failed) {
        AUTO_BUFFER struct buffer body = BUFFER_INIT(MIB);
        const char *type = failure_format(request, &body);
        if (request_reply(request, request->status, type, body.data, body.size))
            return MHD_NO;
    }
    note_reply(request);
    buffer_free(&request->body);
    sandbox_close(&request->sandbox);
    request->sandbox = SANDBOX_INIT;
    client_set_phase(request->client, CLIENT_STREAMING);
    return MHD_queue_response(request->connection, request->status, request->response);
}

static enum MHD_Result start(struct MHD_Connection *connection, const char *path, const char *method,
                             void **context)
{
    struct client *client = client_of(connection);
    struct request *request = *context = client ? memory_alloc_raw(sizeof(*request)) : NULL;
    if (!request)
        return MHD_NO;
    *request = (struct request){
        .connection = connection,
        .client = client,
        .method = method,
        .path = path,
        .sandbox = SANDBOX_INIT,
        .body = BUFFER_INIT(MAX_MESSAGE_BYTES),
        .output = BUFFER_INIT(MAX_REPLY_BYTES),
    };
    client_set_phase(client, CLIENT_SERVED);
    request->failed = begin(request);
    client_set_phase(client, !request->failed && request->route->receive ? CLIENT_UPLOADING : CLIENT_ASKING);
    if (request->failed && (request->discarded || announced_size(request) > MAX_DISCARDED_BYTES ||
                            request_header(request, MHD_HTTP_HEADER_EXPECT) || client_is_surplus(client)))
        return interrupt(request);
    return MHD_YES;
}

enum MHD_Result dispatch_request(void *unused, struct MHD_Connection *connection, const char *path,
                                 const char *method, const char *version, const char *data, size_t *size,
                                 void **context)
{
    struct request *request = *context;
    if (!request)
        return start(connection, path, method, context);
    if (!*size)
        return finish(request);
    if (request->failed)
        request->discarded += *size;
    else
        request->failed = receive(request, data, *size);
    *size = 0;
    return request->discarded > MAX_DISCARDED_BYTES ? interrupt(request) : MHD_YES;
}

void dispatch_end(void *unused, struct MHD_Connection *connection, void **context,
                  enum MHD_RequestTerminationCode reason)
{
    struct request *request = *context;
    if (!request)
        return;
    *context = NULL;
    if (request->release)
        request->release(request->state);
    if (request->response)
        MHD_destroy_response(request->response);
    if (request->writer.out)
        json_writer_finish(&request->writer);
    json_free(&request->document);
    buffer_free(&request->body);
    buffer_free(&request->output);
    sandbox_close(&request->sandbox);
    registry_release(request->instance);
    client_set_phase(request->client, CLIENT_IDLE);
    memory_free(request);
}
