/* What the stub's parts share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "sentry/arch/stub.h"
#include "sentry/stub/slot.h"

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

/* granted.c. The first two return whether they have left the call's result in the slot. */
bool cached_answer_by_descriptor(struct slot *slot);
/* For a question whose name is in the first window. */
bool cached_answer_by_name(struct slot *slot, const struct slot_shape *shape);
void cached_answer_keep(struct slot *slot, const struct slot_shape *shape);
