/*
 * The guests' seccomp filter, compiled from the table of system calls (protocol/calls.def). It decides which
 * calls reach the host, which go to the sentry and which are refused.
 */
#pragma once

#include "base/buffer.h"
#include "protocol/calls.h"
#include "protocol/plan.h"

/* Appends the BPF program. Returns 0 or -errno. */
int guest_filter_compile(const struct sentry_options *options, struct buffer *program);

/* The flags to load it with. With `notify` the load returns the listener. */
unsigned long filter_flags(bool notify);
