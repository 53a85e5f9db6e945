/*
 * The part of the stub that stays in use after the load: the guest's side of a slot. It runs on the slot's
 * own stack and touches no vector register. It need not mind signals or faults, since the sentry takes a
 * thread out of this code before it delivers one (sentry/fastpath/unwind.c).
 */
#include <asm/signal.h>
#include <asm/unistd.h>

#include "sentry/stub/resident.h"

/* More than a miss of the caches takes, and less than a page fault. */
#define PAGE_FAULT_CYCLES 1000

/*
 * Whether the stub may touch the program's memory, which can fault. The sentry discards that signal. But if
 * it is blocked or ignored, the host has by then unblocked it and reset its handler, and neither can be
 * undone. The sentry knows what is ignored; the mask changes unseen.
 */
static bool may_fault(const struct slot *slot)
{
    sigset_t blocked = ~0UL;
    if (LOAD(slot->may_copy))
        stub_call(__NR_rt_sigprocmask, SIG_BLOCK, 0, (uint64_t)&blocked, sizeof(blocked), 0, 0);
    return !(blocked & (1UL << (SIGSEGV - 1) | 1UL << (SIGBUS - 1)));
}

/* An argument that may be a mere number is taken for a pointer only if it is near the top of the stack. */
static bool has_memory(const struct slot *slot, struct slot_window window)
{
    uint64_t address = slot->registers.arg[window.pointer];
    return window.use == SLOT_ON_STACK ? address - slot->registers.stack < PAGE_BYTES
                                       : window.use >= SLOT_STRING;
}

/* Whether the window has no memory, or all of it in the page that the program is using as its stack. */
static bool is_safe(const struct slot *slot, struct slot_window window)
{
    uint64_t offset = slot->registers.arg[window.pointer] - (slot->registers.stack & -PAGE_BYTES);
    return !has_memory(slot, window) || (window.use != SLOT_STRING && window.count == SLOT_NO_COUNT &&
                                         offset <= PAGE_BYTES - window.bytes);
}

static uint32_t copy_string(char *to, const volatile char *from, uint32_t room)
{
    for (uint32_t length = 0; length < room; length++)
        if (!(to[length] = from[length]))
            return length + 1;
    return 0;
}

/*
 * A bad page should fault now, before the sentry has taken anything out of a pipe for it. Returns how many of
 * the bytes have been probed. With `may_stop`, that ends with the first page that the host had to supply.
 */
static uint64_t probe_writes(uint64_t address, uint64_t size, bool may_stop)
{
    uint64_t before = may_stop ? cycles_read() : 0;
    for (uint64_t at = address; at - address < size;) {
        stub_probe_write(at);
        at = (at | (PAGE_BYTES - 1)) + 1;
        uint64_t now = may_stop ? cycles_read() : 0;
        if (now - before > PAGE_FAULT_CYCLES && at - address < size)
            return at - address;
        before = now;
    }
    return size;
}

/*
 * Probing a page makes it resident, and many programs offer far more room than they get filled. So an output
 * window covers only about as much as recent calls have given. The sentry itself writes a longer result.
 */
static uint64_t output_room(const struct slot *slot)
{
    return slot->recent_output > PAGE_BYTES ? slot->recent_output : PAGE_BYTES;
}

static void note_output(struct slot *slot)
{
    uint64_t size = slot->result > 0 ? (uint64_t)slot->result : 0;
    uint32_t decayed = slot->recent_output - slot->recent_output / 64;
    slot->recent_output = size > SLOT_LARGE_BYTES ? SLOT_LARGE_BYTES
                          : size > decayed        ? (uint32_t)size
                                                  : decayed;
}

static uint32_t fill_window(struct slot *slot, int index, struct slot_window window)
{
    const uint64_t *arg = slot->registers.arg;
    uint64_t address = arg[window.pointer], room = slot_window_room(index);
    uint64_t count = window.count == SLOT_NO_COUNT ? 1 : arg[window.count];
    uint64_t size = count > room ? room + 1 : count * window.bytes;
    if (!has_memory(slot, window) || !address)
        return 0;
    if (window.use == SLOT_STRING)
        return copy_string(slot_window_data(slot, index), (const char *)address, room);
    if (window.use == SLOT_OUT && room > output_room(slot))
        room = output_room(slot);
    if (window.use == SLOT_OUT && size > room)
        size = room;
    if (!size || size > room)
        return 0;
    if (window.use != SLOT_IN)
        size = probe_writes(address, size, window.use == SLOT_OUT && size > PAGE_BYTES / 2);
    if (window.use != SLOT_OUT)
        stub_copy(slot_window_data(slot, index), (const void *)address, size);
    return size;
}

static bool is_answered_at_once(struct slot *slot)
{
    uint32_t processor, state;
    uint64_t start = cycles_read_with_processor(&processor), now = start;
    slot->processor = processor;
    __atomic_store_n(&slot->state, SLOT_ASKED, __ATOMIC_RELEASE);
    while ((state = LOAD(slot->state)) == SLOT_ASKED || state == SLOT_WAITING) {
        struct slot_listener listener;
        __atomic_load(&slot->listener, &listener, __ATOMIC_ACQUIRE);
        bool is_here = listener.processor == processor;
        bool is_polled = is_here ? listener.serves_here : listener.serves_elsewhere;
        /* The sentry has taken a SLOT_WAITING call already, and answers it whether it polls or not. */
        if ((state == SLOT_ASKED && !is_polled) || now - start >= slot->timeout)
            break;
        if (state == SLOT_WAITING || is_here)
            stub_call(__NR_sched_yield, 0, 0, 0, 0, 0, 0);
        now = cycles_read_with_processor(&processor);
    }
    return state == SLOT_ANSWERED;
}

/*
 * Makes the real call. Leaves the result in the slot, where the sentry has put it already unless the host
 * gave it.
 */
static void notify_sentry(struct slot *slot)
{
    const uint64_t *arg = slot->registers.arg;
    slot->result = stub_call((long)slot->registers.number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

static const struct slot_shape *find_shape(const struct slot *slot)
{
    if (slot->registers.number >= SLOT_CALL_NUMBERS)
        return NULL;
    const struct slot_shape *shape = &slot->shapes[slot->registers.number];
    for (int i = 0; i < SLOT_WINDOWS; i++)
        if (shape->windows[i].use == SLOT_ABSENT && slot->registers.arg[shape->windows[i].pointer])
            return NULL;
    return shape->windows[0].use ? shape : NULL;
}

static void answer(struct slot *slot, const struct slot_shape *shape)
{
    if (cached_answer_without_effect(slot))
        return;
    bool copies = (is_safe(slot, shape->windows[0]) && is_safe(slot, shape->windows[1])) || may_fault(slot);
    if (copies && cached_answer_by_descriptor(slot))
        return;
    slot->covered[0] = copies ? fill_window(slot, 0, shape->windows[0]) : 0;
    if (post_call(slot, copies))
        return;
    bool is_lookup = shape->windows[0].arguments && slot->covered[0] > 1;
    slot->repeats_lookup = false;
    if (is_lookup && cached_answer_by_name(slot, shape))
        return;
    slot->covered[1] = copies ? fill_window(slot, 1, shape->windows[1]) : 0;
    slot->written[0] = slot->written[1] = 0;
    /*
     * Drops the permissions for descriptors. Otherwise the sentry would have to revoke them, and would take
     * away the cache line that this thread spins on.
     */
    if (slot->cache & SLOT_MAY_ANY)
        __atomic_fetch_and(&slot->cache, ~SLOT_MAY_ANY, __ATOMIC_RELAXED);
    if (!is_answered_at_once(slot))
        notify_sentry(slot);
    for (int i = 0; i < SLOT_WINDOWS; i++)
        if (slot->written[i])
            stub_copy((void *)slot->registers.arg[shape->windows[i].pointer], slot_window_data(slot, i),
                      slot->written[i]);
    if (shape->windows[1].use == SLOT_OUT && shape->windows[1].count != SLOT_NO_COUNT)
        note_output(slot);
    if (is_lookup)
        cached_answer_keep(slot, shape);
}

/* A call that has no shape is left to the trampoline's plain call, which needs its number back. */
uint64_t stub_serve(struct slot *slot)
{
    const struct slot_shape *shape = find_shape(slot);
    if (!shape) {
        slot->result = (int64_t)slot->registers.number;
        return slot->registers.plain_call;
    }
    answer(slot, shape);
    return slot->registers.plain_call + SITES_CALL_BYTES;
}
