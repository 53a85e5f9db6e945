/* What the stub's parts share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "sentry/stub/slot.h"

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)

/* Linux keeps the processor's number in the low bits of what rdtscp gives. */
#define PROCESSOR_BITS 0xfff

/* See `struct stub_resident`. The last two are the linker's. */
__attribute__((visibility("hidden"))) extern const char resident_entry[], resident_saved[];
__attribute__((visibility("hidden"))) extern const char stub_start[] __asm__("__ehdr_start"),
    stub_end[] __asm__("__etext");

static inline long stub_call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                             uint64_t f)
{
    register uint64_t r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static inline void stub_copy(void *to, const void *from, size_t size)
{
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline uint64_t stub_read_clock(uint32_t *processor)
{
    uint32_t low, high;
    __asm__ volatile("rdtscp" : "=a"(low), "=d"(high), "=c"(*processor));
    *processor &= PROCESSOR_BITS;
    return (uint64_t)high << 32 | low;
}

/* granted.c. The first two return whether they have left the call's result in the slot. */
bool cached_answer_by_descriptor(struct slot *slot);
/* For a question whose name is in the first window. */
bool cached_answer_by_name(struct slot *slot, const struct slot_shape *shape);
void cached_answer_keep(struct slot *slot, const struct slot_shape *shape);
