/*
 * Declares sys_NAME() for each call in protocol/calls.def that has a handler. A handler decodes the
 * arguments, calls the kernel, the VFS or the network, and encodes the result. Linux:
 * include/linux/syscalls.h.
 */
#pragma once

#include <errno.h>

#include "sentry/syscalls/arguments.h"

/* Returns the call's result, -errno, or one of the codes in kernel/park.h. */
typedef long syscall_handler(struct task *task, const struct call *call);

#define SENTRY(name, ...) syscall_handler sys_##name;
#define CHECKED(name, ...) syscall_handler sys_##name;
#define HOST_OR_CHECKED(name, ...) syscall_handler sys_##name;
#define HOST(name, ...)
#define REFUSED(name, ...)
#define MISSING(name, ...)
#include "protocol/calls.def"
