/* An interpreter for the part of classic BPF that seccomp filters are compiled to. */
#pragma once

#include <linux/seccomp.h>

#include "base/buffer.h"

/*
 * The program's action. One that strays from its code or its data, or is not understood, kills the process.
 */
uint32_t bpf_run(const struct buffer *program, const struct seccomp_data *data);
