/* The sentry's side of a slot: taking a call from it, and answering. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "sentry/arch/cycles.h"
#include "sentry/fastpath/space.h"
#include "sentry/fastpath/stub_cache.h"
#include "sentry/platform/internal.h"

#define MAX_SLOTS 256
#define STUB_TIMEOUT (40 * MICROSECOND)

static size_t slot_count;

const struct slot_shape *slot_shape_of(long number)
{
    const struct call_policy *policy = number < SLOT_CALL_NUMBERS ? syscall_policy(number) : NULL;
    return policy && !policy->watched && policy->shape.windows[0].use ? &policy->shape : NULL;
}

struct slot_record *slot_create(int *fd)
{
    if (slot_count == MAX_SLOTS)
        return NULL;
    /* Sealed, or a guest could have the sentry fault on it. */
    *fd = memfd_create("csbx-slot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (*fd < 0 || ftruncate(*fd, sizeof(struct slot)) ||
        fcntl(*fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW))
        return NULL;
    struct slot_record *slot = memory_alloc(sizeof(*slot));
    struct slot *shared =
        slot ? mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0) : MAP_FAILED;
    if (shared == MAP_FAILED) {
        memory_free(slot);
        return NULL;
    }
    for (long number = 0; number < SLOT_CALL_NUMBERS; number++)
        if (slot_shape_of(number))
            shared->shapes[number] = *slot_shape_of(number);
    shared->timeout = (uint32_t)cycles_in(STUB_TIMEOUT);
    slot->shared = shared;
    stub_cache_invalidate(slot);
    list_init(&slot->link);
    slot_count++;
    return slot;
}

void slot_free(struct slot_record *slot)
{
    munmap(slot->shared, sizeof(*slot->shared));
    memory_free(slot);
    slot_count--;
}

static enum slot_state state_of(const struct slot_record *slot)
{
    return __atomic_load_n(&slot->shared->state, __ATOMIC_ACQUIRE);
}

static void set_state(struct slot_record *slot, enum slot_state state)
{
    __atomic_store_n(&slot->shared->state, state, __ATOMIC_RELEASE);
}

static guest_address origin_of(const struct slot_record *slot, guest_address plain_call)
{
    return space_origin(slot->thread->fast.space, plain_call + SITES_CALL_BYTES);
}

/*
 * Whether the thread can be making a call, by the sentry's own records. The slot's state cannot be trusted
 * for that.
 */
static bool may_be_calling(const struct thread *thread)
{
    return (thread->state == THREAD_RUNNING || thread->state == THREAD_INTERRUPTED) && !thread->cloning &&
           !thread->watched;
}

bool slot_serve(struct slot_record *slot)
{
    struct thread *thread = slot->thread;
    if (state_of(slot) != SLOT_ASKED || !may_be_calling(thread))
        return false;
    const volatile struct slot_registers *asked = &slot->shared->registers;
    struct call call = {
        (long)asked->number,
        {asked->arg[0], asked->arg[1], asked->arg[2], asked->arg[3], asked->arg[4], asked->arg[5]},
        origin_of(slot, asked->plain_call)};
    const struct slot_shape *shape = slot_shape_of(call.number);
    for (int i = 0; shape && i < SLOT_WINDOWS; i++)
        if (shape->windows[i].use == SLOT_ABSENT && call.arg[shape->windows[i].pointer])
            shape = NULL;
    if (!shape || (call.number == SYS_close && fd_injection_must_close(thread, (int)call.arg[0]))) {
        windows_close(slot);
        set_state(slot, SLOT_NOTIFY);
        return true;
    }
    windows_open(slot, &call, shape);
    thread_enter_call(thread, &call, THREAD_POLLED);
    return true;
}

void slot_notified(struct slot_record *slot, struct call *call, enum thread_state arrival)
{
    struct thread *thread = slot->thread;
    poller_watch(slot);
    /*
     * The thread has stopped waiting in the stub. The call runs again, to be parked as any other.
     */
    if (fast_is_waiting(thread))
        fast_request_notification(thread);
    enum slot_state state = state_of(slot);
    if (thread->state == THREAD_POLLED) {
        thread->state = arrival;
        return;
    }
    if (state == SLOT_ANSWERED || state == SLOT_ANSWERED_NOTIFY) {
        thread_repeat_result(thread, arrival, slot->shared->result);
        return;
    }
    const struct slot_shape *shape = slot_shape_of(call->number);
    call->next_instruction = origin_of(slot, slot->shared->registers.plain_call);
    /* A call that is being repeated may have written part of its output already. */
    if (!shape)
        windows_close(slot);
    else if (!slot->in_call || state == SLOT_ASKED)
        windows_open(slot, call, shape);
    set_state(slot, SLOT_NOTIFY);
    thread_enter_call(thread, call, arrival);
}

void fast_answer(struct thread *thread, long result)
{
    struct slot_record *slot = thread->fast.slot;
    if (!slot || !slot->in_call)
        return;
    windows_close(slot);
    slot->shared->result = result;
    set_state(slot, thread->signal_expected ? SLOT_ANSWERED_NOTIFY : SLOT_ANSWERED);
    thread->signal_expected = false;
}

void fast_withdraw(struct thread *thread)
{
    windows_close(thread->fast.slot);
}

bool fast_wait(struct thread *thread)
{
    struct slot_record *slot = thread->fast.slot;
    fast_park(thread);
    slot->waits = slot->in_call && poller_is_polling() && !thread->postponed_signal && !thread->watched;
    if (slot->waits)
        set_state(slot, SLOT_WAITING);
    return slot->waits;
}

void fast_park(struct thread *thread)
{
    struct slot_record *slot = thread->fast.slot;
    const struct space *space = thread->fast.space;
    if (!slot || !slot->in_call)
        return;
    windows_drop_begun_input(slot);
    if (space->threads.next != space->threads.previous)
        windows_flush(slot);
}

bool fast_is_waiting(const struct thread *thread)
{
    return thread->state == THREAD_POLLED && thread->fast.slot->waits;
}

void fast_request_notification(struct thread *thread)
{
    thread->fast.slot->waits = false;
    thread->state = thread->fast.slot->in_call ? THREAD_INTERRUPTED : THREAD_RUNNING;
    set_state(thread->fast.slot, SLOT_NOTIFY);
}
