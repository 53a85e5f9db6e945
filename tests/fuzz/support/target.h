/* What the fuzz targets share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"

int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* For targets whose steps are host calls, and so slow. */
#define TARGET_MAX_STEPS 48

#define REQUIRE(condition) ((condition) ? (void)0 : target_fail(__FILE__, __LINE__, #condition))

__attribute__((noreturn)) static inline void target_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: expected %s\n", file, line, condition);
    abort();
}

/* Gives the process its own mounts and an empty network with a loopback. Call before there is a thread. */
void target_isolate(void);

/*
 * Runs an input, after which the memory and descriptors in use must be what they were. A table may keep the
 * size that it has grown to, so an input fails only if it leaves more behind each time that it is run.
 */
void target_run_level(void (*run)(struct reader input), struct reader input);
