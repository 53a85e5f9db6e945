/* The disk reserve, which csbx never fills: the last gibibyte of a host's disk, or a tenth of a small one. */
#pragma once

#include <sys/vfs.h>

#include "base/macros.h"

static inline uint64_t disk_space_unit(const struct statfs *status)
{
    return (uint64_t)(status->f_frsize ? status->f_frsize : status->f_bsize);
}

/*
 * The bytes that can be taken before the reserve is reached. A file system that gives no size has no such
 * limit.
 */
static inline uint64_t disk_space_above_reserve(const struct statfs *status)
{
    uint64_t unit = disk_space_unit(status);
    uint64_t available = status->f_bavail * unit, reserve = MIN(status->f_blocks * unit / 10, GIB);
    return status->f_blocks ? available - MIN(available, reserve) : UINT64_MAX;
}
