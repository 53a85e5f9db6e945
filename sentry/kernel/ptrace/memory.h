/*
 * A debugger's access to memory, by ptrace or /proc/PID/mem: Linux's access_remote_vm() with FOLL_FORCE. It
 * finds the program's own code at each call site, and does not reach the stub or the fast path's mappings.
 * The caller checks the permission.
 */
#pragma once

#include "sentry/kernel/task.h"

/*
 * `task` is the one that asks, and `target` any thread of the process. Returns the bytes moved, -EIO for
 * none, or -ERESTARTSYS if `task` has to make its call again.
 */
ssize_t ptrace_copy(struct task *task, struct task *target, enum guest_direction direction,
                    guest_address address, struct iovec local);
/* Undoes the rewriting of the target's call sites, if any is in `range`. Returns 0, or as ptrace_copy() does.
 */
int ptrace_restore_code(struct task *task, struct task *target, struct guest_range range);
/*
 * For process_vm_readv and process_vm_writev: how many bytes of the ranges come before the first that is
 * csbx's. Another process's call sites among them are restored.
 */
size_t ptrace_reachable_bytes(struct task *task, struct task *target, const struct guest_range *ranges,
                              size_t count);
