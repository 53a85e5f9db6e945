/* The broker's part in the netstack: whatever needs a host socket. */
#pragma once

#include "sentry/sentry.h"

/* Serves the sentry's requests on `channel` through base/loop. Returns 0 or -errno. */
int broker_network_start(int channel, const struct sentry_setup *setup, struct error *error);
