/*
 * Mapping a file into a guest. The host has to do that in the guest's own process, so the sentry injects a
 * host descriptor into the process, by SECCOMP_IOCTL_NOTIF_ADDFD or, on the ptrace platform, SCM_RIGHTS. The
 * guest can do nothing with it but map it: every other descriptor call is the sentry's.
 */
#pragma once

#include "sentry/platform/thread.h"

/*
 * Is the file with this id still injected at the number that the thread's mmap names? Then the host can run
 * that mmap as it is.
 */
bool thread_has_injected_fd(const struct thread *thread, uint64_t file_id);

/* Some file's bytes have moved to another host file, so no descriptor injected so far may be used again. */
void fd_injection_invalidate_all(void);

/*
 * Injects `host_fd` at the number that the thread's mmap names, so that the host can run the call. If it
 * returns false, use thread_map(). A `lasting` descriptor is not revoked on close, but stays until another is
 * injected at its number or the process execs.
 */
bool thread_inject_fd(struct thread *thread, int host_fd, uint64_t file_id, bool lasting);

/* Maps `host_fd` by an injected `mmap`, whose descriptor argument is ignored. Returns its result. */
long thread_map(struct thread *thread, int host_fd, struct call mmap);

/*
 * The same for memory that munmap must free: the descriptor is closed at once, not at the guest's next close.
 */
long thread_map_and_close(struct thread *thread, int host_fd, struct call mmap);

/* The guest has closed `number`: revokes what was injected there, if the present call is a notification. */
void thread_revoke_fd(struct thread *thread, int number);

/* The thread's descriptor numbers no longer mean what its siblings' do, though the host's table is shared. */
void thread_unshare_fds(struct thread *thread);
