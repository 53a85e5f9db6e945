/*
 * What the sentry gives up first of all: the host's file systems, and most capabilities. The broker has
 * already put it in namespaces of its own. This part follows the exec, since a dynamic loader needs the
 * host's root.
 */
#pragma once

#include "protocol/plan.h"

/* Returns 0 or -errno. */
int confinement_start(const struct sentry_plan *plan);
