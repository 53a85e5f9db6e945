/*
 * Guests' own seccomp filters, and strict mode. They never reach the host: a thread that has one is watched
 * (sentry/platform/watch.h), so the sentry runs them on each of its calls, before the container's profile. A
 * filter is immutable, and is shared by reference with the threads that inherit it. Linux: kernel/seccomp.c.
 */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>

#include "sentry/kernel/task.h"
#include "sentry/platform/watch.h"

/* A SECCOMP_MODE_ value, and how many filters apply. Both count the container's profile. Accept NULL. */
int filter_mode(const struct task *task);
unsigned filter_count(const struct task *task);

/* Returns 0 or -errno. */
int filter_enter_strict_mode(struct task *task);
/*
 * Verifies a program and stacks it on the task's filters. With `for_all_threads` (TSYNC) the task's siblings
 * get the whole stack. Returns 0, -errno, or the tid of a sibling whose filters are not among the task's.
 */
long filter_install(struct task *task, const struct sock_filter *code, size_t count, bool for_all_threads);

/* Both accept NULL. */
struct seccomp_filter *filter_get(struct seccomp_filter *filter);
void filter_put(struct seccomp_filter *filter);

/* The platform's `filter` callback. */
enum filter_verdict filter_judge(struct task *task, const struct seccomp_data *data, bool after_trace,
                                 long *result);
