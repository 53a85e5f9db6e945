/*
 * Telling a parent that its child dumped core. The host has written none, and so reports a plain death by
 * the signal. While such a child is unreaped its parent's threads are watched, so that the sentry sees their
 * wait4 calls and can correct the status.
 */
#pragma once

#include "sentry/kernel/task.h"

/* Starts or ends the watching, after any change to the children that dumped core. Accepts NULL. */
void child_status_update_watch(struct process *parent);
/* Whether none of the parent's threads can still be in a wait4 that began unwatched. Accepts NULL. */
bool child_status_is_watched(const struct process *parent);

/* Whether the process with this pid, which may just have been reaped, died with a core dump. */
bool child_status_has_core(pid_t pid);
