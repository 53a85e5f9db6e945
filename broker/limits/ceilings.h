/*
 * The ceilings on time and memory, and the job's totals. The cgroup enforces what it can, and warden.h the
 * rest. A ceiling that ends the job does so through outcome.h.
 */
#pragma once

#include "broker/limits/cgroup_meters.h"
#include "broker/limits/deadline.h"
#include "broker/setup.h"

/*
 * Call before the sentry is started. The setup's `resources` come with the limits that were given and the
 * cgroup's meters, and this completes them. Appends to `kept` the descriptors that must stay open. Returns 0
 * or -errno.
 */
int ceilings_prepare(struct sandbox_setup *setup, const struct cgroup_meters *meters, bool updatable,
                     struct buffer *kept, struct error *error);

/* Call at the workload's start, from which both times count. Returns 0 or -errno. */
int ceilings_start(struct error *error);

const struct deadline *ceilings_deadline(void);

/* Follows an update, and tells the sentry of it. */
void ceilings_update(const struct resource_limits *change);

/* Call just before outcome_finish(). Gives it the totals, and the reason if the host has got there first. */
void ceilings_finish(void);
