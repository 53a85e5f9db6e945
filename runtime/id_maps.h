/* Giving a new user namespace its ids. */
#pragma once

#include "oci/config.h"

/*
 * Writes the config's mappings for the namespace that `pid` has just made. For more than their own id, an
 * ordinary user goes through newuidmap and newgidmap. Returns 0 or -errno.
 */
int id_maps_write(const struct oci_config *config, pid_t pid, struct error *error);
