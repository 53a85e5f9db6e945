/* What prctl shares with the seccomp call. */
#pragma once

#include "sentry/kernel/task.h"

/* PR_SET_SECCOMP. Returns 0 or -errno. */
long seccomp_set_mode(struct task *task, uint64_t mode, guest_address program);
