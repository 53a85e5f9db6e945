/* pidfd, as from pidfd_open(2): a file that refers to one guest process, even after its pid is reused. */
#pragma once

#include "sentry/kernel/task.h"

/* NULL without memory. */
struct file *pidfd_file_create(struct caller *caller, struct process *process, int flags);
/* NULL if the file is no pidfd. The process may have been reaped. */
struct process *pidfd_process(const struct file *file);
