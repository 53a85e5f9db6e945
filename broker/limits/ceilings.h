/*
 * The ceilings on time and memory, and the job's totals. The cgroup enforces what it can, and warden.h the
 * rest. A ceiling that ends the job does so through outcome.h.
 */
#pragma once

#include "broker/limits/deadline.h"
#include "runtime/cgroups/cgroups.h"
#include "sentry/boot/sentry.h"

/*
 * Call before the sentry is forked, while the host's /sys is in view. Fills in the setup's `allotment`, and
 * appends to `kept` the descriptors that must stay open. Returns 0 or -errno.
 */
int ceilings_prepare(struct sentry_setup *setup, const struct cgroups *cgroups, bool updatable,
                     struct buffer *kept, struct error *error);

/* Call at the workload's start, from which both times count. Returns 0 or -errno. */
int ceilings_start(struct error *error);

const struct deadline *ceilings_deadline(void);

/* Follows an update, and tells the sentry of it. */
void ceilings_update(const struct resource_limits *change);

/* Call just before outcome_finish(). Gives it the totals, and the reason if the host has got there first. */
void ceilings_finish(void);
