/* Classic BPF (base/bpf.h) over a struct seccomp_data. Linux: seccomp_check_filter() in kernel/seccomp.c. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "base/buffer.h"

/* Whether the program is valid, and uses only what Linux allows a seccomp filter. */
bool bpf_is_valid_for_seccomp(const struct sock_filter *code, size_t count);

/* The program's action. One that strays from its code or its data kills the thread. */
uint32_t bpf_run_code(const struct sock_filter *code, size_t count, const struct seccomp_data *data);
uint32_t bpf_run(const struct buffer *program, const struct seccomp_data *data);
