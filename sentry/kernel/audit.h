/*
 * Sends audit records to the broker, which logs and counts them, through a ring in shared memory. Refusals
 * and limits are sent whenever the broker has made a ring (needs_ring() in broker/audit/sink.c), the rest
 * only if there is an audit log. `caller` may be NULL, where no task is at hand, and so may any string.
 * Linux: kernel/audit.c.
 */
#pragma once

#include "protocol/audit_ring.h"
#include "protocol/plan.h"
#include "sentry/vfs/mount.h"

void audit_start(const struct sentry_plan *plan);

/* For example (AUDIT_DENY_SYSCALL, AUDIT_CALL, "ptrace", NULL). */
void audit_refusal(const struct caller *caller, enum audit_rule rule, enum audit_action action,
                   const char *subject, const char *detail);
/* Records that a limit has made a call fail, as AUDIT_DISK does with ENOSPC. The job goes on. */
void audit_limit(const struct caller *caller, enum audit_rule rule);
/* The VFS's `audit` callback. `caller` is not NULL. */
void audit_vfs_record(const struct caller *caller, struct audit_record record);
/* A program has begun to run. Each of the `arguments` has a NUL after it. */
void audit_exec(const struct caller *caller, const struct path *program, const struct buffer *arguments);

/*
 * write(2) for a stream or terminal that leads out of the sandbox, with -errno for a failure. Beyond
 * --max-output it drops the bytes, and has the broker stop the job.
 */
ssize_t audit_write_output(int fd, const void *data, size_t size);
