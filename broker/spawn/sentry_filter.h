/* The sentry's own seccomp filter. Any call outside it kills the sentry, and so the sandbox. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Appends the BPF program. Returns 0 or -errno. */
int sentry_filter_compile(struct buffer *program);
