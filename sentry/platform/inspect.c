#include "sentry/platform/inspect.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "sentry/platform/fastpath.h"
#include "sentry/platform/held.h"
#include "sentry/platform/internal.h"
#include "sentry/platform/watch.h"

#define STOP_TIMEOUT SECOND

/* Unlike thread_ptrace(), this lets the thread live if the host refuses. */
static long ask(const struct thread *thread, enum __ptrace_request request, uintptr_t address,
                const void *data)
{
    if (thread->state == THREAD_LOST)
        return -ESRCH;
    long result = ptrace(request, thread->host_tid, address, data);
    return result < 0 ? -errno : result;
}

static int peek(const struct thread *thread, enum __ptrace_request request, uintptr_t address, uint64_t *word)
{
    if (thread->state == THREAD_LOST)
        return -ESRCH;
    errno = 0;
    *word = (uint64_t)ptrace(request, thread->host_tid, address, NULL);
    return -errno;
}

static long move_regset(struct thread *thread, enum __ptrace_request request, unsigned type,
                        struct iovec data)
{
    if (type != NT_PRSTATUS && type != NT_PRFPREG && type != MACHINE_EXTENDED_REGSET)
        return -EINVAL;
    long err = ask(thread, request, type, &data);
    return err ? err : (long)data.iov_len;
}

long thread_get_regset(struct thread *thread, unsigned type, void *data, size_t size)
{
    return move_regset(thread, PTRACE_GETREGSET, type, (struct iovec){data, size});
}

long thread_set_regset(struct thread *thread, unsigned type, const void *data, size_t size)
{
    return move_regset(thread, PTRACE_SETREGSET, type, (struct iovec){(void *)data, size});
}

int thread_get_user_word(struct thread *thread, uint64_t offset, uint64_t *word)
{
    return peek(thread, PTRACE_PEEKUSER, offset, word);
}

int thread_set_user_word(struct thread *thread, uint64_t offset, uint64_t word)
{
    /* A breakpoint in the stub would show it, or fail an injected call. */
    if (registers_is_breakpoint_address(offset) &&
        (word >= MACHINE_ADDRESS_END || !thread_program_bytes(thread, (struct guest_range){word, 1})))
        return -EINVAL;
    return (int)ask(thread, PTRACE_POKEUSER, offset, (void *)word);
}

int thread_get_signal_mask(struct thread *thread, uint64_t *mask)
{
    return (int)ask(thread, PTRACE_GETSIGMASK, sizeof(*mask), mask);
}

int thread_set_signal_mask(struct thread *thread, uint64_t mask)
{
    return (int)ask(thread, PTRACE_SETSIGMASK, sizeof(mask), &mask);
}

int thread_peek_signal(struct thread *thread, uint64_t index, bool shared, siginfo_t *info)
{
    struct __ptrace_peeksiginfo_args which = {index, shared ? PTRACE_PEEKSIGINFO_SHARED : 0, 1};
    return (int)ask(thread, PTRACE_PEEKSIGINFO, (uintptr_t)&which, info);
}

long thread_get_rseq(struct thread *thread, void *data, size_t size)
{
    return ask(thread, PTRACE_GET_RSEQ_CONFIGURATION, size, data);
}

void thread_leave_stub(struct thread *thread)
{
    fast_unwind(thread, &(siginfo_t){0});
}

size_t thread_force_copy(struct thread *thread, enum guest_direction direction, guest_address address,
                         struct iovec local)
{
    size_t done = 0;
    /* An aligned word lies in one page. */
    for (uint64_t word; done < local.iov_len;) {
        size_t offset = (address + done) % sizeof(word),
               size = MIN(sizeof(word) - offset, local.iov_len - done);
        guest_address start = address + done - offset;
        char *own = (char *)local.iov_base + done, *theirs = (char *)&word + offset;
        if (peek(thread, PTRACE_PEEKTEXT, start, &word))
            break;
        memcpy(direction == TO_GUEST ? theirs : own, direction == TO_GUEST ? own : theirs, size);
        if (direction == TO_GUEST && ask(thread, PTRACE_POKETEXT, start, (void *)word))
            break;
        done += size;
    }
    return done;
}

bool thread_is_at_stop(const struct thread *thread)
{
    return thread->state == THREAD_STOPPED || thread->state == THREAD_BORROWED || thread->postponed_signal ||
           thread_is_trapped(thread) || thread_is_held(thread);
}

bool thread_stop_briefly(struct thread *thread)
{
    if (thread_is_at_stop(thread))
        return true;
    return !thread_in_killable_wait(thread) && !thread_waits_for_vfork(thread) &&
           !ask(thread, PTRACE_INTERRUPT, 0, NULL) &&
           events_await_any(thread->host_tid, clock_now() + STOP_TIMEOUT);
}

size_t thread_program_bytes(const struct thread *thread, struct guest_range range)
{
    range.size = guest_range_bytes_before(range, thread->stub);
    return fast_program_bytes(thread, range);
}
