/*
 * Allocation against one budget. Everything the sentry allocates comes from here, so whatever a guest does,
 * it meets ENOMEM before the sentry meets the OOM killer. In the sentry only the event-loop thread may
 * call these. A program that sets no budget may call them from any thread.
 */
#pragma once

#include "base/macros.h"

/* Unlimited until this is called. */
void memory_set_budget(size_t bytes);
size_t memory_in_use(void);

/* All return NULL on failure. */
void *memory_alloc(size_t size);               /* zeroed */
void *memory_array(size_t count, size_t size); /* zeroed */
void *memory_alloc_raw(size_t size);           /* not zeroed */
void *memory_resize(void *block, size_t size); /* growth is not zeroed; failure leaves `block` alone */
void *memory_copy(const void *data, size_t size);
char *memory_string(const char *text);
void memory_free(void *block);

/* Whether the budget has room for this much more. */
bool memory_fits(size_t size);
/*
 * Charges the budget for what the host kernel holds on this process's behalf. False if that does not fit the
 * budget.
 */
bool memory_reserve(size_t size);
/* The same, even beyond the budget. */
void memory_charge(size_t size);
void memory_release(size_t size);

/* `variable` is the address of a pointer. */
static inline void memory_free_variable(void *variable)
{
    memory_free(*(void **)variable);
}
#define AUTO_FREE CLEANUP(memory_free_variable)
