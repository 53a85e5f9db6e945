/*
 * What the whole sandbox may use of the host, as the runtime has it enforced. Guests read it in /proc and
 * /sys, and the sentry keeps its own allocations, the files in memory and the number of tasks within it.
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "base/macros.h"

#define RESOURCE_UNLIMITED UINT64_MAX
#define DEFAULT_CPU_PERIOD 100000

/* As a change, a zero leaves that amount as it is. */
struct resource_limits {
    uint64_t memory, memory_and_swap; /* bytes */
    uint64_t tasks;
    uint64_t cpu_quota, cpu_period; /* microseconds */
    uint64_t cpu_weight;
};

/* What holds until the first change. */
#define RESOURCE_LIMITS_INIT \
    { \
        RESOURCE_UNLIMITED, RESOURCE_UNLIMITED, RESOURCE_UNLIMITED, RESOURCE_UNLIMITED, DEFAULT_CPU_PERIOD, \
            100 \
    }

void resource_limits_merge(struct resource_limits *resources, const struct resource_limits *change);

/* The cgroup's files that tell what is in use, open for reading. Without a cgroup they are -1. */
enum resource_meter {
    METER_MEMORY,      /* memory.current or memory.usage_in_bytes */
    METER_MEMORY_STAT, /* memory.stat */
    METER_CPU,         /* cpu.stat or cpuacct.usage */
    METER_COUNT,
};

/* Memory that sentry and broker share, for what they count themselves where no cgroup does. */
struct shared_usage {
    /* The broker's */
    atomic_bool wants_exits;
    _Atomic uint64_t memory, cpu_time;
    _Atomic uint64_t shared; /* the part of `memory` that is in tmpfs files, memfds and shared mappings */
    /* The sentry's, and so not to be trusted */
    _Atomic uint64_t stored;          /* bytes of tmpfs and memfd files on the host, as it last saw them */
    _Atomic uint64_t memfd_bytes;     /* see sentry/kernel/memory/shared_accounting.h */
    _Atomic uint64_t exited_cpu_time; /* counted only with `wants_exits` */
};

struct resource_limits_setup {
    struct resource_limits limits;
    int meters[METER_COUNT];
    struct shared_usage *shared_usage; /* NULL stands for no limits and no meters */
    int anonymous_tmpfs; /* for shared anonymous memory if the broker counts memory, or else -1 */
};

/* The rest is the sentry's. */

void resource_limits_init(const struct resource_limits_setup *setup);
/* Also to be called when the cpuset has changed. */
void resource_limits_update(const struct resource_limits *change);
const struct resource_limits *resource_limits_current(void);
struct shared_usage *resource_limits_shared_usage(void);
int resource_limits_meter(enum resource_meter meter);
int resource_limits_anonymous_tmpfs(void);

/* How many processors the sandbox can keep busy, by its affinity and its quota rounded up. No host call. */
unsigned resource_limits_cpu_count(void);
/* Whether processor time is rationed, so that what the sentry spends is taken from the guests. */
bool resource_limits_has_cpu_quota(void);
/* Under a quota, leaves the first resource_limits_cpu_count() of `cpus`: programs size their thread pools by
 * that.
 */
void resource_limits_narrow_cpus(cpu_set_t *cpus);
/* The sentry's own processors, narrowed. */
const cpu_set_t *resource_limits_cpus(void);

/* What the sentry may allocate for guests. */
size_t resource_limits_sentry_budget(void);
/*
 * How many more bytes files may keep in memory. Killing a process frees none of those, so they have to stop
 * short of the limit.
 */
uint64_t resource_limits_storage_room(void);
