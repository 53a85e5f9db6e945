/* What git needs in a job, beyond the project's directory. */
#pragma once

#include "base/buffer.h"
#include "policy/policy.h"

#define GIT_SYSTEM_CONFIG "/etc/gitconfig"

/* Appends a configuration file with the caller's user.name and user.email, or nothing if git has neither. */
void git_write_identity(struct buffer *out);
/* The same as lines of --show-tools. */
void git_describe_identity(struct buffer *out);

/* For each --cow directory that is a linked worktree, adds its repository as another. Returns 0 or -errno. */
int git_add_repositories(struct policy *policy, struct error *error);
