/*
 * Makes guests trust csbx-proxy's authority, beside the roots that they had. No file of the root changes: a
 * read-only tmpfs at /dev/csbx holds the root's certificates with the authority added, and each process that
 * csbx starts gets variables that lead its TLS library there. So the authority is in no layer and no
 * snapshot. Those processes also get the secrets' stand-ins. Without a proxy in the plan, all of this does
 * nothing.
 */
#pragma once

#include "protocol/plan.h"
#include "sentry/vfs/caller.h"

/* Call when the rest of the tree is built. It keeps `plan`. Returns 0 or -errno. */
int proxy_trust_mount(struct caller *builder, const struct sentry_plan *plan, struct error *error);

/*
 * Chromium reads no variable, so a link to its policy is generated among its settings, unless that would
 * write to the host. The function above calls this one; call it again after a rollback.
 */
void proxy_trust_link_policies(struct caller *builder);

/* Appends the variables that a process gets in place of those `given`, each with its NUL. False with no
 * proxy. */
bool proxy_trust_environment(const struct oci_strings *given, struct buffer *out);
