/*
 * The usage sampler: measures the CPU time and memory of the sandbox's processes from the host's /proc, where
 * no cgroup counts them. soft_limits.h decides when to sample.
 */
#pragma once

#include <sys/types.h>

#include "base/macros.h"

/* In nanoseconds and bytes. The broker itself is left out. */
struct usage_sample {
    uint64_t cpu_time; /* of the processes that have not exited */
    uint64_t memory;   /* an upper bound: shared pages count once for each process */
    pid_t largest;     /* the guest with the most of it, or 0 */
};

/* Call as pid 1, before the pivot. Returns the descriptor that must stay open, or -errno. */
int usage_sampler_prepare(void);

/* Reads anew only the processes that have run since the last time. Returns 0 or -errno. */
int usage_sampler_take(struct usage_sample *out);

/*
 * The memory of the last sample's processes and of `stored` bytes of shared memory and files in memory, with
 * each page counted once. It walks their page tables, at some milliseconds a gigabyte.
 */
uint64_t usage_sampler_exact_memory(uint64_t stored);
