/* Running a call: the profile judges it, and then its handler in protocol/calls.def answers. */
#pragma once

#include "protocol/calls.h"
#include "sentry/syscalls/handlers.h"

/* NULL if the host or the filter answers, or nobody can. */
syscall_handler *syscall_handler_of(long number);

/* Runs the task's present call. */
long syscall_dispatch(struct task *task);
