/* A job's /etc/passwd, /etc/group and home. */
#pragma once

#include "oci/user_lookup.h"
#include "policy/policy.h"
#include "runtime/job/draft.h"

/*
 * Adds root, nobody, the job's user, and the host's system accounts and groups, which packages count on. No
 * person's account is among them, and no comment, password or list of members. Returns the user's home, which
 * it also adds.
 */
char *accounts_add(struct job_draft *draft, const struct job_user *user);

/*
 * For each mount that shows something of the caller's home at its own path, adds a symlink in the job's
 * `home`.
 */
void accounts_link_home(struct job_draft *draft, const struct policy *policy, const char *home);
