/* Timeouts, pauses, and connecting to a sandbox. */
#include <errno.h>

#include "api/serve/control.h"
#include "api/serve/routes.h"

struct change {
    int64_t timeout;
    bool keeps_memory;
};

static int read_change(struct request *request, const char *timeout_key, struct change *out)
{
    struct json memory = json_member(request_json(request), "memory");
    out->timeout = decode_timeout(json_member(request_json(request), timeout_key));
    out->keeps_memory = !json_present(memory) || json_boolean(memory);
    return json_result(&request->document) ?: control_find(request);
}

static int set_timeout(struct request *request)
{
    struct change change;
    json_require(json_member(request_json(request), "timeout"));
    return read_change(request, "timeout", &change)
               ?: instance_set_timeout(request->instance, change.timeout, &request->error)
               ?: control_reply_nothing(request);
}

static int refresh(struct request *request)
{
    struct change change;
    return read_change(request, "duration", &change)
               ?: instance_extend_timeout(request->instance, change.timeout, &request->error)
               ?: control_reply_nothing(request);
}

static int pause_sandbox(struct request *request)
{
    struct change change;
    return read_change(request, "timeout", &change)
               ?: instance_pause(request->instance, change.keeps_memory, &request->error)
               ?: control_reply_nothing(request);
}

static int resume(struct request *request)
{
    struct change change;
    return read_change(request, "timeout", &change)
               ?: instance_resume(request->instance, change.timeout, change.keeps_memory, &request->error)
               ?: control_reply_sandbox(request, MHD_HTTP_CREATED);
}

static int connect_sandbox(struct request *request)
{
    struct change change;
    int err = read_change(request, "timeout", &change)
                  ?: instance_resume(request->instance, change.timeout, change.keeps_memory, &request->error);
    if (err != -EALREADY)
        return err ?: control_reply_sandbox(request, MHD_HTTP_CREATED);
    return instance_extend_timeout(request->instance, change.timeout, &request->error)
               ?: control_reply_sandbox(request, MHD_HTTP_OK);
}

const struct route lifecycle_routes[] = {
    {"POST", "/sandboxes/*/timeout", ROUTE_CONTROL, .handle = set_timeout},
    {"POST", "/sandboxes/*/refreshes", ROUTE_CONTROL, .handle = refresh},
    {"POST", "/sandboxes/*/pause", ROUTE_CONTROL, .handle = pause_sandbox},
    {"POST", "/sandboxes/*/resume", ROUTE_CONTROL, .handle = resume},
    {"POST", "/sandboxes/*/connect", ROUTE_CONTROL, .handle = connect_sandbox},
    {"POST", "/v2/sandboxes/*/connect", ROUTE_CONTROL, .handle = connect_sandbox},
    {0},
};
