/*
 * What the whole sandbox may use of the host, as the runtime has it enforced. Guests read it in /proc and
 * /sys, and the sentry keeps its own allocations, the files in memory and the number of tasks within it.
 */
#pragma once

#include <sched.h>
#include <stdatomic.h>

#include "base/macros.h"

#define ALLOTMENT_UNLIMITED UINT64_MAX
#define ALLOTMENT_USUAL_PERIOD 100000

/* As a change, a zero leaves that amount as it is. */
struct allotment {
    uint64_t memory, memory_and_swap; /* bytes */
    uint64_t tasks;
    uint64_t cpu_quota, cpu_period; /* microseconds */
    uint64_t cpu_weight;
};

/* What holds until the first change. */
#define ALLOTMENT_INIT \
    { \
        ALLOTMENT_UNLIMITED, ALLOTMENT_UNLIMITED, ALLOTMENT_UNLIMITED, ALLOTMENT_UNLIMITED, \
            ALLOTMENT_USUAL_PERIOD, 100 \
    }

void allotment_merge(struct allotment *allotment, const struct allotment *change);

/* The cgroup's files that tell what is in use, open for reading. Without a cgroup they are -1. */
enum allotment_meter {
    METER_MEMORY,      /* memory.current or memory.usage_in_bytes */
    METER_MEMORY_STAT, /* memory.stat */
    METER_CPU,         /* cpu.stat or cpuacct.usage */
    METER_COUNT,
};

/* Memory that sentry and broker share, for what they count themselves where no cgroup does. */
struct allotment_ledger {
    /* The broker's */
    atomic_bool wants_exits;
    _Atomic uint64_t memory, cpu_time;
    _Atomic uint64_t shared; /* the part of `memory` that is in tmpfs files, memfds and shared mappings */
    /* The sentry's, and so not to be trusted */
    _Atomic uint64_t stored;          /* bytes of tmpfs and memfd files on the host, as it last saw them */
    _Atomic uint64_t memfd_bytes;     /* see sentry/kernel/memory/shared_accounting.h */
    _Atomic uint64_t exited_cpu_time; /* counted only with `wants_exits` */
};

struct allotment_setup {
    struct allotment limits;
    int meters[METER_COUNT];
    struct allotment_ledger *ledger; /* NULL stands for no limits and no meters */
    int anonymous_tmpfs;             /* for shared anonymous memory if the broker counts memory, or else -1 */
};

/* The rest is the sentry's. */

void allotment_init(const struct allotment_setup *setup);
/* Also to be called when the cpuset has changed. */
void allotment_update(const struct allotment *change);
const struct allotment *allotment_current(void);
struct allotment_ledger *allotment_ledger(void);
int allotment_meter(enum allotment_meter meter);
int allotment_anonymous_tmpfs(void);

/* How many processors the sandbox can keep busy, by its affinity and its quota rounded up. No host call. */
unsigned allotment_cpu_count(void);
/* Whether processor time is rationed, so that what the sentry spends is taken from the guests. */
bool allotment_has_cpu_quota(void);
/* Under a quota, leaves the first allotment_cpu_count() of `cpus`: programs size their thread pools by that.
 */
void allotment_narrow_cpus(cpu_set_t *cpus);
/* The sentry's own processors, narrowed. */
const cpu_set_t *allotment_cpus(void);

/* What the sentry may allocate for guests. */
size_t allotment_sentry_budget(void);
/*
 * How many more bytes files may keep in memory. Killing a process frees none of those, so they have to stop
 * short of the limit.
 */
uint64_t allotment_storage_room(void);
