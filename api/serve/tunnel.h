/* A connection that has been upgraded, as to WebSocket. Its bytes are copied both ways, unread. */
#pragma once

#include "api/serve/clients.h"
#include "base/buffer.h"

/* Returns once either side has ended. `to_guest` and `to_client` are what has been read already. */
void tunnel_run(struct client *client, int guest, struct reader to_guest, struct reader to_client);
