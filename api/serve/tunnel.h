/* A connection that has been upgraded, as to WebSocket: a thread copies its bytes both ways, unread. */
#pragma once

#include <microhttpd.h>

#include "base/buffer.h"

/*
 * Takes over `guest` and `handle`, and closes both once either side has ended. `to_guest` and `to_client` are
 * what has been read already.
 */
void tunnel_start(struct MHD_UpgradeResponseHandle *handle, int client, int guest, struct reader to_guest,
                  struct reader to_client);
