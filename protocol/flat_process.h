/*
 * A flat process: a `struct oci_process` serialised into a memfd, for passing between csbx's own processes.
 * A flat step is the same after a `struct step_options`. Neither is a format to store.
 */
#pragma once

#include "base/buffer.h"
#include "oci/process.h"
#include "protocol/step.h"

#define FLAT_PROCESS_MAX_BYTES (16 * MIB)

/* Returns a memfd that holds it, or -errno. */
int flat_process_write(const struct oci_process *process);
int flat_step_write(const struct step_options *options, const struct oci_process *process);

/* Reads such a file from its start, and checks it. Free `*out` with memory_free(). Returns 0 or -errno. */
int flat_process_read(int fd, struct oci_process **out);
int flat_step_read(int fd, struct step_options *options, struct oci_process **out);
