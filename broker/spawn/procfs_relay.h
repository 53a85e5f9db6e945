/*
 * The procfs relay stands in for a procfs of the guests' pid namespace where Linux allows none (see
 * outer_procfs.h). The sentry asks for one file of one task at a time, and the broker opens it. The sentry
 * can name only the files of `enum host_task_file`, and only processes of its own pid namespace.
 */
#pragma once

#include "base/buffer.h"

/* Call before the pivot. Returns the sentry's end of the socket, which stays the relay's, or -errno. */
int procfs_relay_open(void);

/* The rest do nothing unless the relay is open. */

/* Appends the descriptors that must stay open. */
void procfs_relay_keep(struct buffer *kept);
/* For use before the event loop runs: answers requests until `fd` is readable. */
void procfs_relay_serve_until(int fd);
/* Answers from the event loop. Returns 0 or -errno. */
int procfs_relay_serve(void);
