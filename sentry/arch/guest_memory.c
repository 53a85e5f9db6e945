#include "sentry/arch/guest_memory.h"

#include <errno.h>
#include <string.h>

static int copy_all(struct guest_memory *memory, enum guest_direction direction, guest_address address,
                    void *local, size_t size)
{
    struct guest_range range = {address, size};
    if (size && memory->copy(memory, direction, (struct iovec){local, size}, &range, 1) != (ssize_t)size)
        return -EFAULT;
    return 0;
}

int guest_read(struct guest_memory *memory, guest_address from, void *to, size_t size)
{
    return copy_all(memory, FROM_GUEST, from, to, size);
}

int guest_write(struct guest_memory *memory, guest_address to, const void *from, size_t size)
{
    return copy_all(memory, TO_GUEST, to, (void *)from, size);
}

ssize_t guest_read_string(struct guest_memory *memory, guest_address from, char *to, size_t size)
{
    /* Never past the page that holds the end: the next may be unmapped. Most strings are short. */
    for (size_t done = 0; done < size;) {
        size_t step = MIN(size - done, PAGE_BYTES - (from + done) % PAGE_BYTES);
        if (!done)
            step = MIN(step, 256);
        ssize_t moved = memory->copy(memory, FROM_GUEST, (struct iovec){to + done, step},
                                     &(struct guest_range){from + done, step}, 1);
        if (moved <= 0)
            return -EFAULT;
        const char *end = memchr(to + done, '\0', (size_t)moved);
        if (end)
            return end - to;
        done += (size_t)moved;
    }
    return -ENAMETOOLONG;
}
