/*
 * A flat process: a `struct oci_process` serialised into a memfd, for passing between csbx's own processes.
 * It is not a format to store.
 */
#pragma once

#include "base/buffer.h"
#include "oci/process.h"

#define FLAT_PROCESS_MAX_BYTES (16 * MIB)

/* Returns a memfd that holds it, or -errno. */
int flat_process_write(const struct oci_process *process);

/* Reads such a file from its start, and checks it. Free `*out` with memory_free(). Returns 0 or -errno. */
int flat_process_read(int fd, struct oci_process **out);
