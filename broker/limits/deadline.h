/*
 * The job's deadline, as a timer on the event loop: --timeout, and the grace period that --kill-after adds.
 */
#pragma once

#include "base/timer.h"

struct deadline {
    uint64_t timeout;    /* zero for none */
    uint64_t kill_after; /* zero for SIGKILL at the timeout */
    /* Must send `signal`: SIGTERM at the timeout if there is a grace, and SIGKILL at the end. */
    void (*expired)(struct deadline *deadline, int signal);

    int64_t end; /* of the timeout */
    struct timer timer;
};

/* Call with the first three members set, and the others zero. */
void deadline_start(struct deadline *deadline);
/* The time until the timeout: zero after it, and TIME_NEVER if there is none. */
int64_t deadline_remaining(const struct deadline *deadline);
