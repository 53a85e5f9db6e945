/*
 * Serves the control requests that change a running sandbox's network: its rules and its published ports.
 * They come only from the control socket, which neither the sentry nor a guest can reach.
 */
#pragma once

#include "broker/net/requests.h"
#include "protocol/control.h"

void network_changes_init(const struct network_settings *settings);

/* For CONTROL_NETWORK, CONTROL_PUBLISH and CONTROL_DIAL. It may take over `*attached`. Returns 0 or -errno.
 */
int network_changes_serve(const struct control_request *request, int *attached, struct error *error);
