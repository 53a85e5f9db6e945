/* The tables of routes, each in the file of its handlers. */
#pragma once

#include "api/serve/request.h"

/* Of the control API */
extern const struct route sandbox_routes[], listing_routes[], lifecycle_routes[], snapshot_routes[],
    usage_routes[], monitoring_routes[];

/* Of envd */
extern const struct route command_routes[], file_routes[];

/* For any request to a guest's port */
extern const struct route port_route;
