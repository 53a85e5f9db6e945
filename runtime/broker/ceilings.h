/*
 * The ceilings on time, processor use and memory. The cgroup enforces what it can; for the rest, the broker
 * watches the sandbox's processes. A ceiling that ends the job does so through outcome.h.
 */
#pragma once

#include "runtime/cgroups/cgroups.h"

#define CEILINGS_DESCRIPTORS 6

/*
 * Call before the sentry is forked, while the host's /sys is in view. `kept` gets the descriptors that must
 * stay open, or -1. Returns 0 or -errno.
 */
int ceilings_prepare(const struct cgroups *cgroups, const struct allotment *allotment,
                     int kept[CEILINGS_DESCRIPTORS], struct error *error);

/* Call at the workload's start, from which the timeout counts. Returns 0 or -errno. */
int ceilings_start(void);

/* Follows an update. */
void ceilings_update(const struct allotment *change);

/* Call once the last child has been reaped, before the outcome is read: the host may have got there first. */
void ceilings_finish(void);

/* For the report, after ceilings_finish(): nanoseconds and bytes. */
uint64_t ceilings_cpu_time(void);
uint64_t ceilings_peak_memory(void);
