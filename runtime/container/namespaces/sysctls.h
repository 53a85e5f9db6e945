/* linux.sysctl. Only settings that belong to one of the container's own namespaces are accepted. */
#pragma once

#include "oci/config.h"

/*
 * Call before entering any namespace. Refuses what would touch the host, and hands the settings of IPC and
 * UTS namespaces to the sentry, which stands in for those. Returns 0 or -errno.
 */
int sysctls_prepare(struct oci_config *config, struct error *error);

/*
 * Call inside the container's network namespace. Sets the net.* ones there, and hands them to the sentry with
 * what a pod has set in a namespace that is joined. Returns 0 or -errno.
 */
int sysctls_apply_network(struct oci_config *config, struct error *error);
