/* Time as signed nanoseconds. Sums and conversions saturate at TIME_NEVER. */
#pragma once

#include <sys/time.h>
#include <sys/types.h>
#include <time.h>

#include "base/macros.h"

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define TIME_NEVER INT64_MAX

/* `time` is not negative. */
static inline int64_t time_from_timespec(struct timespec time)
{
    return time.tv_sec >= TIME_NEVER / SECOND ? TIME_NEVER : time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t time_from_timeval(struct timeval time)
{
    return time_from_timespec((struct timespec){time.tv_sec, time.tv_usec * MICROSECOND});
}

static inline struct timespec time_to_timespec(int64_t time)
{
    return (struct timespec){time / SECOND, time % SECOND};
}

static inline struct timeval time_to_timeval(int64_t time)
{
    return (struct timeval){time / SECOND, time % SECOND / MICROSECOND};
}

static inline bool timespec_is_valid(struct timespec time)
{
    return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < SECOND;
}

static inline int64_t time_add(int64_t a, int64_t b)
{
    int64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? TIME_NEVER : sum;
}

/* Zero for a clock that does not exist. */
static inline int64_t clock_read(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return time_from_timespec(now);
}

/* The CPU-time clock of a whole process. It cannot be read for a thread that is not a thread-group leader. */
static inline clockid_t clock_of_process(pid_t pid)
{
    return (clockid_t)(~(unsigned)pid << 3 | 2);
}

/* The monotonic clock, in which all deadlines are given. */
static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}
