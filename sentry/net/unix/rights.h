/*
 * Open files in flight (SCM_RIGHTS), and their garbage collector (Linux's net/unix/garbage.c). A Unix socket
 * can be in flight in its own queue, or in a longer cycle, with no descriptor left to receive it through. The
 * collector finds such sockets and empties their queues.
 */
#pragma once

#include "sentry/vfs/file.h"

#define RIGHTS_MAX_AT_ONCE 253
#define RIGHTS_MAX_IN_FLIGHT 65536

struct rights {
    struct list link; /* in the `carried` of the socket whose queue holds them */
    size_t count;
    struct file *files[];
};

/* Takes references of its own. Returns 0, -ETOOMANYREFS or -ENOMEM. */
int rights_create(struct file *const *files, size_t count, struct rights **out);
/* Accepts NULL. However deeply sockets are nested in each other's queues, it does not recurse. */
void rights_free(struct rights *rights);

/* Has the collector run soon, if any socket is in flight. */
void rights_collect_soon(void);
void rights_collect(void);
