/* Killing a guest because csbx itself cannot go on with it. The operator is always told why. */
#pragma once

#include "sentry/kernel/task.h"

/* Logs that the task's process has to die because of `cause`, with the text of `err` unless that is 0. */
void failure_report(const struct task *task, const char *cause, int err);
/* The same, and kills the process. */
void failure_kill(const struct task *task, const char *cause, int err);
