/*
 * Windows: the guest's buffers that the stub has copied into the slot, or will copy out of it. A copy that
 * falls within one needs no host call. All other guest memory is reached as usual.
 */
#include <errno.h>
#include <string.h>

#include "sentry/fastpath/space.h"
#include "sentry/platform/inspect.h"

void windows_open(struct slot_record *slot, const struct call *call, const struct slot_shape *shape)
{
    slot->in_call = true;
    for (int i = 0; i < SLOT_WINDOWS; i++) {
        struct slot_window window = shape->windows[i];
        uint32_t covered = __atomic_load_n(&slot->shared->covered[i], __ATOMIC_RELAXED);
        slot->windows[i].use = window.use;
        slot->windows[i].is_lookup_name = window.arguments;
        slot->windows[i].address = call->arg[window.pointer];
        slot->windows[i].covered = window.use < SLOT_STRING ? 0 : MIN(covered, slot_window_room(i));
        slot->windows[i].written = 0;
        slot->windows[i].was_read = false;
    }
}

void windows_drop_begun_input(struct slot_record *slot)
{
    for (int i = 0; i < SLOT_WINDOWS; i++)
        if (slot->windows[i].use == SLOT_IN && slot->windows[i].was_read)
            slot->windows[i].covered = 0;
}

void windows_close(struct slot_record *slot)
{
    slot->in_call = slot->waits = false;
}

void windows_deliver(struct slot_record *slot)
{
    windows_close(slot);
    for (int i = 0; i < SLOT_WINDOWS; i++) {
        struct iovec bytes = {slot_window_data(slot->shared, i), slot->windows[i].written};
        if (guest_write(&slot->thread->memory, slot->windows[i].address, bytes.iov_base, bytes.iov_len))
            thread_force_copy(slot->thread, TO_GUEST, slot->windows[i].address, bytes);
        slot->windows[i].written = 0;
    }
}

int windows_flush(struct slot_record *slot)
{
    int err = 0;
    bool in_call = slot->in_call;
    slot->in_call = false;
    for (int i = 0; i < SLOT_WINDOWS; i++) {
        if (guest_write(&slot->thread->memory, slot->windows[i].address, slot_window_data(slot->shared, i),
                        slot->windows[i].written))
            err = -EFAULT;
        slot->windows[i].covered = slot->windows[i].written = slot->shared->written[i] = 0;
    }
    slot->in_call = in_call;
    return err;
}

/* Returns the bytes moved, or 0 if the window does not hold them. */
static size_t copy_in_window(struct slot_record *slot, int index, enum guest_direction direction,
                             struct iovec local, guest_address address)
{
    typeof(*slot->windows) *window = &slot->windows[index];
    uint64_t offset = address - window->address;
    if (offset >= window->covered)
        return 0;
    char *data = slot_window_data(slot->shared, index) + offset;
    size_t size = MIN(local.iov_len, window->covered - offset);
    /* A string is read in steps that run past its end, and its reader takes a short one. */
    if (size < local.iov_len && (window->use != SLOT_STRING || offset))
        return 0;
    if (direction == FROM_GUEST) {
        if (window->use == SLOT_OUT)
            return 0;
        memcpy(local.iov_base, data, size);
        window->was_read = true;
        return size;
    }
    /* The stub copies out one piece, from the start. */
    if (window->use != SLOT_IN_OUT && (window->use < SLOT_OUT || offset > window->written))
        return 0;
    memcpy(data, local.iov_base, size);
    slot->shared->written[index] = window->written = (uint32_t)MAX(window->written, offset + size);
    return size;
}

static bool overlaps(struct guest_range range, guest_address start, uint32_t size)
{
    return size && (range.start - start < size || start - range.start < range.size);
}

/*
 * For a range that is reached in guest memory: cuts each output window that it touches down to what has been
 * written there. Returns whether it touches that too.
 */
static bool make_way(struct slot_record *slot, struct guest_range range)
{
    for (int i = 0; i < SLOT_WINDOWS; i++) {
        typeof(*slot->windows) *window = &slot->windows[i];
        if (window->use < SLOT_OUT || !overlaps(range, window->address, window->covered))
            continue;
        if (overlaps(range, window->address, window->written))
            return true;
        window->covered = window->written;
    }
    return false;
}

bool fast_copy(struct thread *thread, enum guest_direction direction, struct iovec local,
               const struct guest_range *ranges, size_t count, ssize_t *moved)
{
    struct slot_record *slot = thread->fast.slot;
    if (!slot || !slot->in_call)
        return false;
    for (int i = 0; count == 1 && i < SLOT_WINDOWS; i++) {
        local.iov_len = MIN(local.iov_len, ranges->size);
        *moved = (ssize_t)copy_in_window(slot, i, direction, local, ranges->start);
        if (*moved)
            return true;
    }
    *moved = -EFAULT;
    for (size_t i = 0; i < count; i++)
        if (make_way(slot, ranges[i]))
            return windows_flush(slot);
    return false;
}
