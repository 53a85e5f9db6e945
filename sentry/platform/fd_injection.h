/*
 * Mapping a file into a guest. The host has to do that in the guest's own process, so the sentry lends the
 * process a host descriptor. The guest can do nothing else with it: every other descriptor call is the
 * sentry's.
 */
#pragma once

#include "sentry/platform/thread.h"

/* Is the file with this id still lent at the number that the thread's mmap names? Then it can continue. */
bool thread_has_injected_fd(const struct thread *thread, uint64_t file_id);

/* Some file's bytes have moved to another host file, so no earlier loan may be used again. */
void fd_injection_invalidate_all(void);

/*
 * Lends `host_fd` at that number, so that the call can continue. If it returns false, use thread_map(). A
 * `lasting` loan is not taken back on close, but stays until the number is lent again or the process execs.
 */
bool thread_inject_fd(struct thread *thread, int host_fd, uint64_t file_id, bool lasting);

/* Maps `host_fd` by an injected `mmap`, whose descriptor argument is ignored. Returns its result. */
long thread_map(struct thread *thread, int host_fd, struct call mmap);

/* The same for memory that munmap must free: the loan ends at once, and not with the guest's next close. */
long thread_map_and_close(struct thread *thread, int host_fd, struct call mmap);

/* The guest has closed `number`: takes back what was lent there, if the present call gives a chance to. */
void thread_revoke_fd(struct thread *thread, int number);

/* The thread's descriptor numbers no longer mean what its siblings' do, though the host's table is shared. */
void thread_unshare_fds(struct thread *thread);
