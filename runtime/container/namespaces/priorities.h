/* A container's priorities among the host's processes: for the CPU, the disk and the OOM killer. */
#pragma once

#include "oci/process.h"

/*
 * Applies the process's scheduler, I/O priority and OOM score to the caller, from whom broker, sentry and
 * guests inherit them: the sentry does much of a guest's work. Needs the host's /proc. Returns 0 or -errno.
 */
int priorities_apply(const struct oci_process *process, struct error *error);
