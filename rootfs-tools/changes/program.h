/* Runs one of the host's programs, `diff` or `git`, on files that are given to it as descriptors. */
#pragma once

#include "base/buffer.h"

/*
 * Finds `argv[0]` in PATH and runs it in "/", with `input` as its standard input and `second`, unless that is
 * negative, as /dev/fd/3. Of the environment it gets only what finds the user's own settings. Returns its
 * exit status with its output appended to `out`, or -errno.
 */
int program_run(char *const *argv, int input, int second, struct buffer *out);
