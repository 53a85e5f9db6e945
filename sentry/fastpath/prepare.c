/*
 * Putting a thread on the fast path. That costs about as much as fifty calls, so it waits until a thread has
 * shown that it makes many.
 */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "sentry/arch/registers.h"
#include "sentry/fastpath/space.h"
#include "sentry/platform/fd_injection.h"
#include "sentry/platform/internal.h"

#define BUSY_THREAD_CALLS 160
/*
 * One site with BUSY_SITE_CALLS is worth stopping the threads for. Those with USED_SITE_CALLS are then
 * rewritten too.
 */
#define BUSY_SITE_CALLS 24
#define USED_SITE_CALLS 2
/* The count of a site that is not to be looked at again. */
#define SETTLED (-1)

/* Stopping a thread for a rewrite costs about as much as this many of its calls would save. */
#define CALLS_PER_STOPPED 16
/* How long the sentry waits for the other threads to stop: for any, and for each. */
#define STOP_TIMEOUT (2 * MILLISECOND)
#define STOP_TIMEOUT_EACH (100 * MICROSECOND)
#define MAX_STOPPED 4096

#define SLOT_DISTANCE (64 * GIB)

static int threshold(int calls)
{
    return platform.options.fast_path == FAST_PATH_EAGER ? 1 : calls;
}

/* Counts one more call, and returns whether the threshold is reached. */
static bool count_up_to(int *calls, int enough)
{
    *calls = MIN(*calls + 1, enough);
    return *calls >= threshold(enough);
}

/*
 * A sibling's child would inherit a slot that is not yet MADV_DONTFORK, or a record of pages that it lacks.
 */
static bool is_sibling_cloning(const struct thread *thread)
{
    list_for_each (other, &thread->fast.space->threads, struct thread, fast.link)
        if (other != thread && other->cloning)
            return true;
    return false;
}

static bool count_at_site(struct space *space, guest_address site, long number)
{
    size_t first = site * 0x9e3779b97f4a7c15 >> 32;
    for (size_t i = 0; i < SPACE_CANDIDATES; i++) {
        typeof(*space->candidates) *candidate = &space->candidates[(first + i) % SPACE_CANDIDATES];
        if (candidate->site && candidate->site != site)
            continue;
        candidate->site = site;
        candidate->number = number;
        return candidate->calls != SETTLED && count_up_to(&candidate->calls, BUSY_SITE_CALLS);
    }
    return false;
}

/* A thread that is in a call stays in it during a rewrite. */
static bool has_to_stop(const struct thread *other)
{
    return (other->state == THREAD_RUNNING || other->state == THREAD_INTERRUPTED) && !other->in_group_stop;
}

/* Before each rewrite, has the thread make as many more calls as stopping the others costs. */
static bool has_earned_stop(struct thread *thread)
{
    struct thread_fast *fast = &thread->fast;
    if (fast->is_earning) {
        fast->is_earning = false;
        return true;
    }
    list_for_each (other, &fast->space->threads, struct thread, fast.link)
        if (other != thread && has_to_stop(other) && platform.options.fast_path != FAST_PATH_EAGER)
            fast->calls -= CALLS_PER_STOPPED;
    fast->is_earning = fast->calls < threshold(BUSY_THREAD_CALLS);
    return !fast->is_earning;
}

bool prepare_is_due(struct thread *thread, const struct call *call)
{
    struct thread_fast *fast = &thread->fast;
    guest_address site = call->next_instruction - SITES_CALL_BYTES;
    if (!slot_shape_of(call->number) || thread->watched || fast->space->restored)
        return false;
    bool is_rewritten = sites_find(fast->space->sites, site);
    bool wanted = is_rewritten ? !fast->slot : count_at_site(fast->space, site, call->number);
    return count_up_to(&fast->calls, BUSY_THREAD_CALLS) && wanted &&
           (is_rewritten || has_earned_stop(thread)) && !is_sibling_cloning(thread);
}

/*
 * An address far from the program's own mappings. The host would pick a gap between those, which the program
 * may mean to fill.
 */
static guest_address slot_hint(struct space *space)
{
    return ROUND_DOWN(space->resident.start - SLOT_DISTANCE, PAGE_BYTES) -
           space->slots_mapped++ * sizeof(struct slot);
}

/* A slot is not inherited by a fork, so no other process can speak for this one. */
static struct slot_record *map_new_slot(struct thread *thread)
{
    AUTO_CLOSE int fd = -1;
    struct slot_record *slot = slot_create(&fd);
    if (!slot)
        return NULL;
    long address = thread_map(thread, fd,
                              (struct call){SYS_mmap,
                                            {slot_hint(thread->fast.space), sizeof(struct slot),
                                             PROT_READ | PROT_WRITE, MAP_SHARED},
                                            0});
    slot->address = (guest_address)address;
    if (address > 0 &&
        !thread_inject(thread,
                       &(struct call){SYS_madvise, {slot->address, sizeof(struct slot), MADV_DONTFORK}, 0}))
        return slot;
    slot_free(slot);
    return NULL;
}

/* Leaves the thread THREAD_BORROWED or THREAD_LOST. Returns whether it has a slot. */
static bool provide_slot(struct thread *thread)
{
    struct thread_fast *fast = &thread->fast;
    struct slot_record *slot = fast->slot ?: list_first(&fast->space->spare_slots, struct slot_record, link);
    if (!slot)
        slot = map_new_slot(thread);
    bool borrowed = inject_borrow(thread);
    if (!slot || fast->slot)
        return slot && borrowed;
    list_remove(&slot->link);
    /* A program that uses the slot base register itself keeps it. */
    if (!borrowed || !registers_have_room_for_slot(&thread->registers)) {
        list_append(&fast->space->spare_slots, &slot->link);
        return false;
    }
    slot->shared->state = SLOT_FILLING;
    /* Before it copies, the stub asks for the signal mask, which no rule of the user's must see. */
    slot->shared->may_copy = !thread->may_ignore_faults && !syscall_policy(SYS_rt_sigprocmask)->watched;
    slot->thread = thread;
    fast->slot = slot;
    registers_set_slot(&thread->registers, slot->address);
    return true;
}

static void provide_region(struct thread *thread, struct sites *sites, guest_address site)
{
    guest_address *region = sites->regions;
    while (region < sites->regions + SITES_MAX_REGIONS && *region && !sites_reach(*region, site))
        region++;
    if (region == sites->regions + SITES_MAX_REGIONS || *region)
        return;
    struct call map = {SYS_mmap,
                       {sites_region_hint(site), SITES_REGION_BYTES, PROT_READ | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1},
                       0};
    long address = thread_inject(thread, &map);
    *region = (guest_address)MAX(address, 0);
}

/* No processor may be running the bytes that change. */
static bool stop_others(const struct thread *thread)
{
    struct list *threads = &thread->fast.space->threads;
    static pid_t running[MAX_STOPPED];
    size_t count = 0;
    list_for_each (other, threads, struct thread, fast.link) {
        if (!has_to_stop(other))
            continue;
        if (count == MAX_STOPPED)
            return false;
        running[count++] = other->host_tid;
    }
    for (size_t i = 0; i < count; i++)
        ptrace(PTRACE_INTERRUPT, running[i], 0, 0);
    int64_t deadline = clock_now() + STOP_TIMEOUT + (int64_t)count * STOP_TIMEOUT_EACH;
    for (size_t i = 0; i < count; i++)
        if (!events_await_any(running[i], deadline))
            return false;
    return true;
}

static bool read_site(struct thread *thread, guest_address site, uint8_t code[2 * SITES_CONTEXT_BYTES])
{
    return !guest_read(&thread->memory, site - SITES_CONTEXT_BYTES, code, 2 * SITES_CONTEXT_BYTES);
}

static void rewrite(struct thread *thread, guest_address site, long number)
{
    struct space *space = thread->fast.space;
    uint8_t code[2 * SITES_CONTEXT_BYTES];
    struct site_patch patch;
    if (!read_site(thread, site, code) ||
        !sites_plan(space->sites, site, code, number, space->resident.entry, &patch))
        return;
    for (size_t i = 0; i < patch.count; i++)
        if (ptrace(PTRACE_POKETEXT, thread->host_tid, patch.words[i].address, patch.words[i].value))
            return;
    space->sites->items[space->sites->count++] = patch.site;
}

static void rewrite_busy_sites(struct thread *thread)
{
    struct space *space = thread->fast.space;
    guest_address sites[SPACE_CANDIDATES] = {0};
    bool any = false;
    for (size_t i = 0; i < SPACE_CANDIDATES; i++) {
        typeof(*space->candidates) *candidate = &space->candidates[i];
        uint8_t code[2 * SITES_CONTEXT_BYTES];
        if (candidate->calls < threshold(USED_SITE_CALLS))
            continue;
        candidate->calls = SETTLED;
        if (read_site(thread, candidate->site, code) && sites_recognise(code, candidate->number))
            sites[i] = candidate->site;
        any |= !!sites[i];
    }
    if (!any || (!space->sites && !(space->sites = memory_alloc(sizeof(*space->sites)))))
        return;
    platform.callbacks->keep_program_code(thread, sites, SPACE_CANDIDATES);
    for (size_t i = 0; i < SPACE_CANDIDATES; i++)
        if (sites[i])
            provide_region(thread, space->sites, sites[i]);
    bool alone = thread->state != THREAD_LOST && stop_others(thread);
    for (size_t i = 0; i < SPACE_CANDIDATES; i++) {
        if (sites[i] && alone)
            rewrite(thread, sites[i], space->candidates[i].number);
        else if (sites[i])
            space->candidates[i].calls = 0;
    }
    if (!alone)
        thread->fast.calls = -16 * BUSY_THREAD_CALLS;
}

void prepare_thread(struct thread *thread)
{
    if (provide_slot(thread))
        rewrite_busy_sites(thread);
    else
        thread->fast.calls = -1024 * BUSY_THREAD_CALLS;
    inject_repeat_call(thread, THREAD_RUNNING);
}
