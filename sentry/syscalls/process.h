#pragma once

#include "sentry/kernel/task.h"

/* The host has carried out the clone, fork or vfork that `parent` is in. NULL if the child cannot be kept. */
struct task *clone_complete(struct task *parent, pid_t tid, pid_t host_tid);
