/*
 * System call dispatch: applies the seccomp profile, and then runs the handler that protocol/calls.def names.
 * Linux: sys_call_table.
 */
#pragma once

#include "protocol/calls.h"
#include "sentry/syscalls/handlers.h"

/* NULL for a call that the host runs, that the filter refuses, or that is not implemented. */
syscall_handler *syscall_handler_of(long number);

/* Runs the task's present call. */
long syscall_dispatch(struct task *task);
