/*
 * The registers and memory of a thread that is at a ptrace stop, for a guest that traces it and for a core
 * dump. Linux: the register sets of <linux/regset.h>, and access_process_vm() with FOLL_FORCE. The host
 * checks what is set, as it does for a signal handler's return. The functions return -errno if they fail.
 */
#pragma once

#include "sentry/platform/thread.h"

/* More than the largest register set, which is the extended state of a processor with AMX. */
#define THREAD_MAX_REGSET_BYTES (16 * KIB)

/* `type` is NT_PRSTATUS, NT_PRFPREG or MACHINE_EXTENDED_REGSET. They return the bytes moved. */
long thread_get_regset(struct thread *thread, unsigned type, void *data, size_t size);
long thread_set_regset(struct thread *thread, unsigned type, const void *data, size_t size);
/* A word of Linux's struct user, which has the debug registers too. */
int thread_get_user_word(struct thread *thread, uint64_t offset, uint64_t *word);
int thread_set_user_word(struct thread *thread, uint64_t offset, uint64_t word);

int thread_get_signal_mask(struct thread *thread, uint64_t *mask);
int thread_set_signal_mask(struct thread *thread, uint64_t mask);
/* A signal that is queued to the thread or, if `shared`, to its process. Returns 0 if there are not so many.
 */
int thread_peek_signal(struct thread *thread, uint64_t index, bool shared, siginfo_t *info);
/* Fills in Linux's struct ptrace_rseq_configuration, and returns its full size. */
long thread_get_rseq(struct thread *thread, void *data, size_t size);

/* Makes the registers what they would be in the program's own code. */
void thread_leave_stub(struct thread *thread);

/* Copies in spite of the pages' protection. Returns the bytes moved, which may be none. */
size_t thread_force_copy(struct thread *thread, enum guest_direction direction, guest_address address,
                         struct iovec local);
/* Puts the original code back at all rewritten call sites of the thread's address space, until the next exec.
 */
void thread_restore_code(struct thread *thread);

/* The rest is for a thread in any state. */

/* Whether the thread is at a ptrace stop that will last until the sentry acts on it. */
bool thread_is_at_stop(const struct thread *thread);
/*
 * Brings the thread to a ptrace stop that lasts until the event loop's next turn, and returns whether that
 * worked. A killable wait has to be interrupted first.
 */
bool thread_stop_briefly(struct thread *thread);
/* How many of these bytes come before the first that is csbx's: in the stub, a slot or a trampoline. */
size_t thread_program_bytes(const struct thread *thread, struct guest_range range);
bool thread_has_rewritten_code(const struct thread *thread, struct guest_range range);
