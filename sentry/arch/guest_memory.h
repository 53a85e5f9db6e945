/*
 * The one way to a guest's memory. Another guest thread can change that memory at any time: copy once, then
 * use only the copy.
 */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "base/macros.h"

/* An address in a guest. It is never dereferenced. */
typedef uint64_t guest_address;

/* Laid out like the guest's struct iovec. */
struct guest_range {
    guest_address start;
    uint64_t size;
};

/* How many bytes of `range` come before the first that is in `other`. */
static inline uint64_t guest_range_bytes_before(struct guest_range range, struct guest_range other)
{
    if (range.start - other.start < other.size)
        return 0;
    return other.size ? MIN(range.size, other.start - range.start) : range.size;
}

enum guest_direction {
    FROM_GUEST,
    TO_GUEST,
};

struct guest_memory {
    /* Copies between `local` and up to IOV_MAX ranges. Returns the bytes moved before a fault, or -EFAULT. */
    ssize_t (*copy)(struct guest_memory *memory, enum guest_direction direction, struct iovec local,
                    const struct guest_range *ranges, size_t count);
};

/* All or nothing: return 0 or -EFAULT. */
int guest_read(struct guest_memory *memory, guest_address from, void *to, size_t size);
int guest_write(struct guest_memory *memory, guest_address to, const void *from, size_t size);

/* Returns the string's length, -EFAULT, or -ENAMETOOLONG (with `to` filled) if `size` bytes hold no NUL. */
ssize_t guest_read_string(struct guest_memory *memory, guest_address from, char *to, size_t size);
