/*
 * Turns the policy's --deny-path, --hide and --allow-exec into the rules of sentry/vfs/denial.h and
 * sentry/kernel/exec/allowed_programs.h.
 */
#pragma once

#include "protocol/plan.h"
#include "sentry/vfs/caller.h"

/* Finds the mounts that show the same host files. Call before the sentry gives up the host's tree. */
int rules_survey(const struct sentry_plan *plan);

/* Call once the mounts are complete, and before a program is looked for. */
int rules_start(const struct sentry_plan *plan, struct fs_context *fs, struct error *error);
