/* The mmap flags that may reach the host, shared by the guests' filter and the sentry. */
#pragma once

#include <sys/mman.h>

/* The flags, besides MAP_ANONYMOUS, that a guest may give the host. Not huge pages, and not MAP_SYNC. */
#define MMAP_FLAGS \
    (MAP_SHARED | MAP_PRIVATE | MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT | MAP_GROWSDOWN | \
     MAP_DENYWRITE | MAP_EXECUTABLE | MAP_LOCKED | MAP_NORESERVE | MAP_POPULATE | MAP_NONBLOCK | MAP_STACK)
