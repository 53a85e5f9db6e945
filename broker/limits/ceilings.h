/*
 * Enforces the ceilings on time and memory, and collects the job's total usage. The cgroup enforces what it
 * can, and soft_limits.h the rest. A ceiling ends the job through broker/results/outcome.h.
 */
#pragma once

#include "broker/limits/cgroup_meters.h"
#include "broker/limits/deadline.h"
#include "broker/setup.h"
#include "protocol/sandbox_usage.h"

/*
 * Call before the sentry is started. The setup's `resources` come with the limits that were given and the
 * cgroup's meters, and this completes them. Appends to `kept` the descriptors that must stay open. Returns 0
 * or -errno.
 */
int ceilings_prepare(struct sandbox_setup *setup, const struct cgroup_meters *meters, bool updatable,
                     struct buffer *kept, struct error *error);

/* Call at the workload's start, from which the timeout and the CPU time count. Returns 0 or -errno. */
int ceilings_start(struct error *error);

const struct deadline *ceilings_deadline(void);

/* What is in use now. */
struct sandbox_usage ceilings_usage(void);

/* The memory limit in force. */
uint64_t ceilings_memory(void);
/* Whether the host or the broker has just killed a guest because the memory limit was reached. */
bool ceilings_killed_for_memory(void);
/* Call when all processes of a killed step have gone, so that the memory in use can be judged again. */
void ceilings_step_has_gone(void);

/* Applies the limits of a `csbx update`, and passes them on to the sentry. */
void ceilings_update(const struct resource_limits *change);

/*
 * Call just before outcome_finish(). Reports the total usage, and the reason if the kernel enforced a limit
 * first.
 */
void ceilings_finish(void);
