/* Giving a new user namespace its ids. */
#pragma once

#include "base/buffer.h"
#include "oci/config.h"

/*
 * Writes the config's mappings for the namespace that `pid` has just made. For more than their own id, an
 * ordinary user goes through newuidmap and newgidmap. Returns 0 or -errno.
 */
int id_maps_write(const struct oci_config *config, pid_t pid, struct error *error);

/*
 * Append a `struct oci_id_mapping` for each range of ids that this process can give a new user namespace by
 * itself. An ordinary user's own id becomes 0 there. Root's map every id of its namespace to itself.
 */
void id_maps_available(struct buffer *user_rows, struct buffer *group_rows);
