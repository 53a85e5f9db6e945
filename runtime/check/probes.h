/*
 * The trials of `csbx check`. Each finds out whether the host has something by using it, and returns 0 or
 * -errno. It may leave its process in new namespaces or under a filter, so each needs a process of its own.
 */
#pragma once

#include "runtime/container/container.h"

typedef int trial_function(const struct runtime_options *options, struct error *error);

/* Of the kernel: kernel.c */
trial_function trial_mount_calls, trial_user_namespaces, trial_ptrace, trial_seccomp_filters, trial_memfd;
trial_function trial_notification, trial_fast_wake_up, trial_packet_link;

/* Of what this user has been granted: grants.c */
trial_function trial_cgroups, trial_id_ranges;

/* For a child that only has to exist: it waits in the first until its parent calls the second. child.c */
_Noreturn void trial_await_end(void);
void trial_end_child(pid_t child);
