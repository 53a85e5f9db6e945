/*
 * The resource limits of the whole sandbox, and the usage counters that the sentry and the broker share to
 * enforce them.
 */
#pragma once

#include <stdatomic.h>

#include "base/macros.h"

#define RESOURCE_UNLIMITED UINT64_MAX
#define DEFAULT_CPU_PERIOD 100000

/* In an update, a zero leaves that limit unchanged. */
struct resource_limits {
    uint64_t memory, memory_and_swap; /* bytes */
    uint64_t tasks;
    uint64_t cpu_quota, cpu_period; /* microseconds */
    uint64_t cpu_weight;
};

/* The limits in force until the first update. */
#define RESOURCE_LIMITS_INIT \
    { \
        RESOURCE_UNLIMITED, RESOURCE_UNLIMITED, RESOURCE_UNLIMITED, RESOURCE_UNLIMITED, DEFAULT_CPU_PERIOD, \
            100 \
    }

void resource_limits_merge(struct resource_limits *resources, const struct resource_limits *change);

/* How much of a memory limit files in memory have to leave free. */
uint64_t resource_limits_for_processes(uint64_t memory);

/* The cgroup's files that tell what is in use, open for reading. Without a cgroup they are -1. */
enum resource_meter {
    METER_MEMORY,      /* memory.current or memory.usage_in_bytes */
    METER_MEMORY_STAT, /* memory.stat */
    METER_CPU,         /* cpu.stat or cpuacct.usage */
    METER_COUNT,
};

/*
 * Shared usage: memory mapped by both the sentry and the broker, for what they count themselves where no
 * cgroup does.
 */
struct shared_usage {
    /* Written by the broker */
    atomic_bool wants_exits;
    _Atomic uint64_t memory, cpu_time;
    _Atomic uint64_t shared; /* the part of `memory` that is in tmpfs files, memfds and shared mappings */
    /* Written by the sentry, and so not to be trusted */
    _Atomic uint64_t stored;          /* bytes of tmpfs and memfd files on the host, as it last saw them */
    _Atomic uint64_t memfd_bytes;     /* see sentry/kernel/memory/shared_accounting.h */
    _Atomic uint64_t exited_cpu_time; /* counted only with `wants_exits` */
    _Atomic uint64_t disk_bytes;      /* what is charged against --disk */
    _Atomic uint64_t tasks;
    _Atomic uint64_t peak_disk_bytes, peak_tasks;
};

/* For the sentry, which alone writes both. */
static inline void shared_usage_set(_Atomic uint64_t *figure, _Atomic uint64_t *peak, uint64_t value)
{
    atomic_store_explicit(figure, value, memory_order_relaxed);
    if (value > *peak)
        atomic_store_explicit(peak, value, memory_order_relaxed);
}

struct resource_limits_setup {
    struct resource_limits limits;
    int meters[METER_COUNT];
    struct shared_usage *shared_usage; /* NULL stands for no limits and no meters */
    int shared_usage_fd;               /* its shared region */
    int anonymous_tmpfs; /* for shared anonymous memory if the broker counts memory, or else -1 */
};
