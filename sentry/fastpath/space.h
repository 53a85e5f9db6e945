/*
 * What the fast path's files share; sentry/platform/fastpath.h has the model. A `space` is the fast path's
 * state for one address space (Linux's mm_struct). It owns the slots and the table of rewritten sites, and is
 * freed with its last thread.
 */
#pragma once

#include "base/list.h"
#include "sentry/arch/sites.h"
#include "sentry/platform/fastpath.h"
#include "sentry/stub/protocol.h"
#include "sentry/stub/slot.h"

#define SPACE_CANDIDATES 64

/* An address space: the threads that share it, and what has been done to its code. */
struct space {
    struct list threads;
    struct stub_resident resident;
    struct sites *sites; /* NULL until one is rewritten */
    bool restored;       /* the sites are as they were, for a debugger, and none is to be rewritten */
    struct list spare_slots;
    size_t slots_mapped;
    struct {
        guest_address site;
        long number;
        int calls;
    } candidates[SPACE_CANDIDATES];
};

/* The sentry's private state for a slot. Unlike `shared`, the guest cannot write it. */
struct slot_record {
    struct slot *shared;
    guest_address address;
    struct thread *thread; /* NULL in a spare one */
    struct list link;

    /* The windows of the present call. `covered` is zero in one that is closed. */
    struct {
        enum slot_use use;
        guest_address address;
        uint32_t covered, written;
        bool is_lookup_name, was_read;
    } windows[SLOT_WINDOWS];
    bool in_call;
    bool waits; /* the call is parked, and the thread still in the stub */
    int64_t last_used;
    uint64_t generation;
};

/* space.c */
/* Makes the thread's slot, if it has one, a spare one. */
void space_take_slot(struct thread *thread);
/* Where `next_instruction` would be if no site were rewritten. */
guest_address space_origin(const struct space *space, guest_address next_instruction);

/* prepare.c */
/* Counts a call that the fast path could take. Returns true if it is time for prepare_thread(). */
bool prepare_is_due(struct thread *thread, const struct call *call);
/* Gives a thread that is in a call a slot, rewrites the busy sites, and has the thread repeat its call. */
void prepare_thread(struct thread *thread);

/* slots.c */
/* NULL for a call that must not go through a slot. */
const struct slot_shape *slot_shape_of(long number);
/* A slot that no guest has yet, and in `*fd` its memory. NULL if there are too many. */
struct slot_record *slot_create(int *fd);
void slot_free(struct slot_record *slot);
/* Runs the call that the thread has asked for, if any. Returns whether there was one. */
bool slot_serve(struct slot_record *slot);
/* Handles the real call that the stub has made, which leaves the thread in the state `arrival`. */
void slot_notified(struct slot_record *slot, struct call *call, enum thread_state arrival);

/* windows.c */
void windows_open(struct slot_record *slot, const struct call *call, const struct slot_shape *shape);
/* Copies the windows' output to guest memory, as the stub would have. Returns 0 or -EFAULT. */
int windows_flush(struct slot_record *slot);
/*
 * The same at a stop, and closes them. The stub found that memory writable during the call, so whoever has
 * protected or unmapped it counts as coming after: the call has its result, and protected pages their bytes.
 */
void windows_deliver(struct slot_record *slot);
/*
 * For a call that has to wait: drops each input window that it has begun to read. Whoever received the start
 * of that input may change the rest, so the rest is read afresh from guest memory.
 */
void windows_drop_begun_input(struct slot_record *slot);
void windows_close(struct slot_record *slot);

/* stub_cache.c */
void stub_cache_invalidate(struct slot_record *slot);

/* poller.c */
/* Starts polling a slot whose thread has just notified, and is likely to make another call. */
void poller_watch(struct slot_record *slot);
void poller_forget(struct slot_record *slot);
