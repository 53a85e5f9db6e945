/* Stands in for sentry/platform/watch.h, inspect.h and freeze.h, beside the fake platform. */
#include "tests/fuzz/support/watch.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

#include "sentry/arch/machine.h"
#include "sentry/platform/freeze.h"
#include "sentry/platform/inspect.h"
#include "sentry/platform/watch.h"
#include "tests/fuzz/support/target.h"

static const struct watch_callbacks *callbacks;

/* No thread here stops for a signal, so that field is free to say that it is trapped. */
bool thread_is_trapped(const struct thread *thread)
{
    return thread->postponed_signal;
}

bool fake_trap(struct task *task, uint64_t choice)
{
    enum trap trap = choice % (TRAP_INTERRUPT + 1);
    const siginfo_t info = {.si_signo = SIGUSR1};
    if (task->tracee && !thread_is_trapped(&task->thread))
        task->thread.postponed_signal =
            callbacks->trapped(&task->thread, trap, SIGUSR1, trap == TRAP_SIGNAL ? &info : NULL);
    return thread_is_trapped(&task->thread);
}

/* What kills a thread only skips its call, so that the script goes on. */
bool fake_filter(struct task *task, const struct call *call, long *result)
{
    struct seccomp_data data = {(int)call->number, MACHINE_AUDIT_ARCH, 0, {0}};
    memcpy(data.args, call->arg, sizeof(data.args));
    return !task->filter || callbacks->filter(&task->thread, &data, false, result) == FILTER_RUN;
}

void fake_inherit_tracer(struct task *parent, struct thread *child)
{
    if (parent->tracee)
        callbacks->traced_clone(&parent->thread, child);
}

void watch_install(const struct watch_callbacks *given)
{
    callbacks = given;
}

int thread_watch(struct thread *thread, enum watch_reason reason)
{
    thread->watched = true;
    return 0;
}

void thread_untrap(struct thread *thread, unsigned flags, const siginfo_t *signal)
{
    REQUIRE(thread_is_trapped(thread) && (!signal || (signal->si_signo > 0 && signal->si_signo < NSIG)));
    thread->postponed_signal = 0;
}

long thread_get_regset(struct thread *thread, unsigned type, void *data, size_t size)
{
    size = MIN(size, type == NT_PRSTATUS ? sizeof(registers) : THREAD_MAX_REGSET_BYTES);
    memset(data, 0, size);
    return (long)size;
}

int thread_peek_signal(struct thread *thread, uint64_t index, bool shared, siginfo_t *info)
{
    *info = (siginfo_t){.si_signo = SIGUSR1};
    return index < 3;
}

/* clang-format off */
void thread_unwatch(struct thread *thread, enum watch_reason reason) {}
void thread_note_loaded(struct thread *thread, guest_address entry, guest_address stack) {}
void thread_request_trap(struct thread *thread) {}
bool thread_has_trap_request(const struct thread *thread) { return false; }
void thread_raise(struct thread *thread, const siginfo_t *info) {}
struct seccomp_data thread_trapped_call(struct thread *thread) { return (struct seccomp_data){0}; }
long thread_set_regset(struct thread *thread, unsigned type, const void *data, size_t size) { return (long)size; }
int thread_get_user_word(struct thread *thread, uint64_t offset, uint64_t *word) { return (int)(*word = 0); }
int thread_set_user_word(struct thread *thread, uint64_t offset, uint64_t word) { return 0; }
int thread_get_signal_mask(struct thread *thread, uint64_t *mask) { return (int)(*mask = 0); }
int thread_set_signal_mask(struct thread *thread, uint64_t mask) { return 0; }
long thread_get_rseq(struct thread *thread, void *data, size_t size) { return (long)size; }
void thread_leave_stub(struct thread *thread) {}
size_t thread_force_copy(struct thread *thread, enum guest_direction direction, guest_address address, struct iovec local) { return 0; }
void thread_restore_code(struct thread *thread) {}
bool thread_is_at_stop(const struct thread *thread) { return thread_is_trapped(thread); }
bool thread_stop_briefly(struct thread *thread) { return true; }
size_t thread_program_bytes(const struct thread *thread, struct guest_range range) { return range.size; }
bool thread_has_rewritten_code(const struct thread *thread, struct guest_range range) { return true; }
bool thread_may_be_in_unwatched_call(const struct thread *thread) { return false; }
void thread_begin_freeze(struct thread *thread) {}
bool thread_await_freeze(struct thread *thread, int64_t deadline) { return true; }
void thread_finish_freeze(struct thread *thread) {}
ssize_t thread_read_frozen(const struct thread *thread, guest_address from, void *to, size_t size) { return 0; }
void thread_deliver_frozen(const struct thread *thread, int signal) {}
void thread_kill_frozen_by_seccomp(const struct thread *thread) {}
/* clang-format on */
