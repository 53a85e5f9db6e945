/* timerfd_create(2): one of the sentry's interval timers, whose expirations are read from a file. */
#pragma once

#include "sentry/kernel/time/interval.h"
#include "sentry/vfs/file.h"

/* NULL without memory. */
struct file *timerfd_file_create(struct caller *caller, clockid_t clock, int flags);
/* NULL if the file is no timerfd. Setting the timer forgets its expirations. */
struct interval *timerfd_interval(const struct file *file);
