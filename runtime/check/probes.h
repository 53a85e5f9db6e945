/*
 * The probes of `csbx check`. Each finds out whether the host has something by using it, and returns 0 or
 * -errno. It may leave its process in new namespaces or under a filter, so each needs a process of its own.
 */
#pragma once

#include "runtime/container/container.h"

typedef int probe_function(const struct runtime_options *options, struct error *error);

/* Of the kernel: kernel.c */
probe_function probe_mount_calls, probe_user_namespaces, probe_ptrace, probe_seccomp_filters, probe_memfd;
probe_function probe_notification, probe_fast_wake_up, probe_packet_link;

/* Of what is delegated to this user: delegation.c */
probe_function probe_cgroups, probe_id_ranges;

/*
 * For a child that only has to exist: it waits in the first until its parent calls the second. Both are in
 * child.c.
 */
_Noreturn void probe_await_end(void);
void probe_end_child(pid_t child);
