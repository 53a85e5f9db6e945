/*
 * What code outside the sentry has to know of the processor. The sentry's larger share is
 * sentry/arch/machine.h. The processor's header defines:
 *
 *   PAGE_BYTES               the page size
 *   CPU_SECCOMP_NAME         the processor's name in an OCI seccomp profile
 *   CPU_FAST_PATH_NEEDS_ALL  for messages, the features behind cpu_has_fast_path(), joined by "and"
 *   CPU_FAST_PATH_NEEDS_ANY  the same, joined by "or"
 */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__
#include "base/arch/x86_64/cpu.h"
#else
#error "csbx has not been ported to this processor: see sentry/arch/machine.h"
#endif

/* Whether the processor and the host's kernel offer the instructions that the stub's fast path uses. */
bool cpu_has_fast_path(void);
