/*
 * Finds the step that uses the most memory. The host's OOM killer chooses by the size of single processes, so
 * by itself it would end a server because of a build with many small ones. While several steps share a
 * sandbox that has a cgroup, the sentry therefore watches the memory in use, and raises oom_score_adj for a
 * step that no other can overtake before the limit. Linux's counterpart is memory.oom.group.
 */
#pragma once

#include "sentry/kernel/step.h"

/* Call when a step has started. Watching stops by itself once fewer than two have processes. */
void greedy_step_watch(void);

/* Kills the largest step, and has that reported as a lost process. For when the broker enforces the limit. */
void greedy_step_end(void);
