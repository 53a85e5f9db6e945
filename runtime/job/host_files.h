/* The parts of the host's file tree that a job sees by default. */
#pragma once

#include "policy/policy.h"
#include "runtime/job/draft.h"

/*
 * Adds /usr with its links, the harmless part of /etc, and what packages keep in /var. Returns 0 or -errno.
 */
int host_files_add(struct job_draft *draft, const struct policy *policy, struct error *error);

/* Whether the tidy `path` is in one of those places outside /etc. */
bool host_files_show(const char *path);
