/*
 * The broker's part of the network stack: everything that needs a host socket. docs/network.md has the model.
 */
#pragma once

#include "broker/net/requests.h"
#include "broker/setup.h"

/*
 * Call outside the container's namespaces. `inherited` says that it stays in the caller's network namespace.
 */
struct network_settings broker_network_settings(const struct sandbox_setup *setup, bool inherited);
/*
 * Completes `settings` inside those namespaces, while the host's /proc is visible. `fd_directory` must stay
 * open.
 */
int broker_network_prepare(struct network_settings *settings, struct error *error);
/* Serves the sentry's requests on `channel` through base/loop. Returns 0 or -errno. */
int broker_network_start(int channel, const struct network_settings *settings, struct error *error);
/*
 * Call before any guest runs its program. It reads the container's name servers while no guest can touch
 * them.
 */
void broker_network_settle(void);
/*
 * Call once the sentry has ended, outside base/loop and before outcome_finish(). If `drains`, it runs the
 * loop while connections that the broker keeps deliver what they hold. It reports what those, or the
 * sentry's, could not deliver.
 */
void broker_network_finish(bool drains);
