/*
 * --strace: a line for each call that the sentry sees, with its arguments decoded as the table describes
 * them.
 */
#pragma once

#include "sentry/kernel/task.h"

void strace_start(int fd);

/* Decodes the arguments now, since after an exec or an exit they are gone. */
void strace_passed_on(struct task *task);
void strace_finished(struct task *task, long result);
/* The task has gone in the middle of a call that was passed on. */
void strace_unfinished(struct task *task);
