/* What the stub's two parts share. */
#pragma once

#include <stdint.h>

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
