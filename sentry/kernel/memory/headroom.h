/*
 * Keeps the OOM killer from killing two processes for one shortage. While the sentry copies to or from a
 * process, it pins that process's address space. If that copy is what exhausts the memory, killing the
 * process frees nothing, and Linux goes on to kill another. So, close to the limit, the sentry first touches
 * and frees as many pages of its own, and the OOM killer acts then.
 */
#pragma once

#include <stddef.h>

/* Call before each copy. It looks at the cgroup only now and then. */
void headroom_make(size_t bytes);
