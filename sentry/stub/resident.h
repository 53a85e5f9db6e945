/*
 * What the stub's files share. The stub runs inside every guest process, and is as untrusted as the guest. It
 * loads the program (loader.c), and then stays mapped as the guest's side of the fast path (resident.c,
 * cached_answers.c and posting.c), somewhat like Linux's vDSO.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "sentry/arch/stub.h"
#include "sentry/stub/slot.h"

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

/* cached_answers.c. The first three return whether they have left the call's result in the slot. */
bool cached_answer_without_effect(struct slot *slot);
bool cached_answer_by_descriptor(struct slot *slot);
/* For a lookup whose name is in the first window. */
bool cached_answer_by_name(struct slot *slot, const struct slot_shape *shape);
void cached_answer_keep(struct slot *slot, const struct slot_shape *shape);
/* Marks the call as done and updates `cache`. Fails if the sentry has revoked the permissions meanwhile. */
bool cached_answer_commit(struct slot *slot, uint32_t before, uint32_t after);

/* posting.c. For a call whose first window is filled. Returns whether it has left the result in the slot. */
bool post_call(struct slot *slot, bool may_copy);
