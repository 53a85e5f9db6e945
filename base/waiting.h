/* Waiting for one descriptor, in a process that has nothing else to do meanwhile. */
#pragma once

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/clock.h"

/* Whether there is input, an end of it or, for a pidfd, an exit within `timeout`, which may be TIME_NEVER. */
static inline bool waiting_for_input(int fd, int64_t timeout)
{
    struct timespec limit = time_to_timespec(timeout);
    struct pollfd source = {fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(ppoll(&source, 1, timeout == TIME_NEVER ? NULL : &limit, NULL)) > 0;
}
