#include "broker/footprint.h"

#include <link.h>
#include <sys/mman.h>

#include "base/loop.h"

#define DELAY (100 * MILLISECOND)

/* The first object is the program. Its read-only segments are exactly what its file holds. */
static int unmap_read_only(struct dl_phdr_info *object, size_t size, void *unused)
{
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, offset = start % PAGE_BYTES;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
            madvise((void *)(start - offset), offset + segment->p_memsz, MADV_DONTNEED);
    }
    return 1;
}

static void shrink(struct timer *timer)
{
    dl_iterate_phdr(unmap_read_only, NULL);
}

void footprint_shrink_later(void)
{
    static struct timer timer = {.expire = shrink};
    loop_arm(&timer, clock_now() + DELAY);
}
