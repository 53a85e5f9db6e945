/*
 * The stub's loader. Like all of the stub it has no C library, no relocations and no data. It trusts the
 * plan.
 */
#include <asm/unistd.h>
#include <linux/mman.h>

#include "sentry/stub/protocol.h"
#include "sentry/stub/resident.h"

static long call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f)
{
    long result = stub_call(number, a, b, c, d, e, f);
    /* The old program is gone, so there is nobody to return an error to. Linux ends this with SIGSEGV too. */
    if ((unsigned long)result > -PAGE_BYTES)
        stub_crash();
    return result;
}

static uint64_t page_up(uint64_t address)
{
    return (address + PAGE_BYTES - 1) & -PAGE_BYTES;
}

static void unmap(uint64_t start, uint64_t end)
{
    if (start < end)
        call(__NR_munmap, start, end - start, 0, 0, 0, 0);
}

/* Can one mapping of the file hold both? Each is a round trip to the sentry, and mprotect is not. */
static int is_continued_by(const struct stub_segment *segment, const struct stub_segment *next)
{
    return segment->file_bytes && segment->file_bytes == segment->memory_bytes && next->file_bytes &&
           next->address >= segment->address + segment->file_bytes &&
           next->address - segment->address == next->offset - segment->offset;
}

static void map_segment(const struct stub_image *image, const struct stub_segment *segment, uint64_t bias,
                        int fd)
{
    const int fixed = MAP_PRIVATE | MAP_FIXED;
    uint64_t address = bias + segment->address, start = address & -PAGE_BYTES;
    uint64_t file_end = address + segment->file_bytes, end = page_up(address + segment->memory_bytes);
    if (segment->file_bytes) {
        const struct stub_segment *last = segment;
        while (last + 1 < image->segments + image->segment_count && is_continued_by(last, last + 1))
            last++;
        if (segment > image->segments && is_continued_by(segment - 1, segment))
            call(__NR_mprotect, start, file_end - start, segment->protection, 0, 0, 0);
        else
            call(__NR_mmap, start, bias + last->address + last->file_bytes - start, segment->protection,
                 fixed, (uint64_t)fd, segment->offset & -PAGE_BYTES);
        start = page_up(file_end);
        if (segment->memory_bytes > segment->file_bytes && segment->protection & PROT_WRITE)
            for (volatile char *byte = (char *)file_end; byte < (char *)start; byte++)
                *byte = 0;
    }
    /* As on Linux, the pages past the file's part are writable whatever the segment says. */
    if (start < end)
        call(__NR_mmap, start, end - start, segment->protection | PROT_READ | PROT_WRITE,
             fixed | MAP_ANONYMOUS, (uint64_t)-1, 0);
}

/* Returns the load bias. */
static uint64_t map_image(const struct stub_image *image, int fd)
{
    /* The whole span is claimed first, so that no segment can land on the stub, the stack or the vDSO. */
    uint64_t size = image->end - image->start + (image->relocatable ? image->alignment - PAGE_BYTES : 0);
    uint64_t flags =
        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (image->relocatable ? 0 : MAP_FIXED_NOREPLACE);
    uint64_t claimed = (uint64_t)call(__NR_mmap, image->relocatable ? 0 : image->start, size, PROT_NONE,
                                      flags, (uint64_t)-1, 0);
    uint64_t bias = (claimed - image->start + image->alignment - 1) & -image->alignment;

    uint64_t used = claimed;
    for (const struct stub_segment *segment = image->segments;
         segment < image->segments + image->segment_count; segment++) {
        uint64_t end = page_up(bias + segment->address + segment->memory_bytes);
        unmap(used, (bias + segment->address) & -PAGE_BYTES);
        map_segment(image, segment, bias, fd);
        used = end > used ? end : used;
    }
    unmap(used, claimed + size);
    return bias;
}

_Noreturn void stub_load(const struct stub_plan *plan)
{
    struct stub_report report = {.resident = {(uint64_t)stub_start, (uint64_t)stub_end,
                                              (uint64_t)resident_entry, (uint64_t)resident_saved}};
    uint64_t entry = 0;
    for (int i = 0; i < STUB_IMAGES && plan->images[i].segment_count; i++) {
        report.bias[i] = map_image(&plan->images[i], i);
        entry = report.bias[i] + plan->images[i].entry;
    }
    if (plan->executable_stack)
        call(__NR_mprotect, (uint64_t)plan & -PAGE_BYTES, PAGE_BYTES,
             PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN, 0, 0, 0);

    stub_enter_program(entry, (uint64_t)call(MACHINE_STUB_REPORT_CALL, (uint64_t)&report, 0, 0, 0, 0, 0));
}
