/*
 * A platform with no host behind it, in place of sentry/platform. Guests are records that share one piece of
 * memory. They clone, exec and exit as the host would have them, and no signal that is sent arrives.
 */
#pragma once

#include "sentry/kernel/task.h"

#define FAKE_MEMORY_START UINT64_C(0x100000)
#define FAKE_MEMORY_BYTES (256 * KIB)
extern char fake_memory[FAKE_MEMORY_BYTES];

/* Ids count up from 2, after the init's. A clone beyond this one fails. */
#define FAKE_LAST_ID 9

/* A process without a parent, with all capabilities. The first is the init, which stays. */
struct task *fake_spawn(const struct fs_context *fs);

/* A task that is waiting leaves its last call first. The task may be gone afterwards. */
void fake_call(struct task *task, const struct call *call);
/* Takes a waiting task out of its call. Unless the signal has a handler, it makes the call again. */
void fake_interrupt(struct task *task, int signal);
/* Of the call that ended last. */
long fake_result(void);

/* Ends and reaps all but the init, and starts the ids and the memory afresh. */
void fake_end_all(void);
