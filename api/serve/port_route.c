#include "api/serve/routes.h"

static int refuse(struct request *request)
{
    return request_fail(request, MHD_HTTP_NOT_IMPLEMENTED, "ports are not forwarded");
}

const struct route port_route = {NULL, "**", ROUTE_PORT, .handle = refuse};
