/*
 * What the stub's files share. The stub runs inside every guest process, and is as untrusted as the guest. It
 * loads the program (loader.c), and then stays mapped as the guest's side of the fast path (resident.c and
 * cached_answers.c), somewhat like Linux's vDSO.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "sentry/arch/stub.h"
#include "sentry/stub/slot.h"

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

/* cached_answers.c. All but the last return whether they have left the call's result in the slot. */
bool cached_answer_without_effect(struct slot *slot);
bool cached_answer_by_descriptor(struct slot *slot);
/* For a lookup whose name is in the first window. */
bool cached_answer_by_name(struct slot *slot, const struct slot_shape *shape);
void cached_answer_keep(struct slot *slot, const struct slot_shape *shape);
