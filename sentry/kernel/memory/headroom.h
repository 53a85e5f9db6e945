/*
 * While the sentry copies to or from a process it holds on to that process's memory. If such a copy is what
 * runs out, killing the process frees nothing, and Linux goes on to kill another. So close to the limit the
 * sentry first fills and drops as many pages of its own, and the OOM killer acts then.
 */
#pragma once

#include <stddef.h>

/* Call before each copy. It looks at the cgroup only now and then. */
void headroom_make(size_t bytes);
