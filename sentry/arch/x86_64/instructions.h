/* The inline functions that sentry/arch/machine.h declares. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Linux keeps the processor's number in the low bits of what rdtscp gives. */
#define PROCESSOR_BITS 0xfff

static inline uint64_t cycles_read(void)
{
    return __builtin_ia32_rdtsc();
}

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

static inline uint64_t cycles_read_with_processor(uint32_t *processor)
{
    uint32_t low, high;
    __asm__ volatile("rdtscp" : "=a"(low), "=d"(high), "=c"(*processor));
    *processor &= PROCESSOR_BITS;
    return (uint64_t)high << 32 | low;
}

static inline void stub_probe_write(uint64_t address)
{
    __asm__ volatile("lock orb $0, (%0)" : : "r"(address) : "memory", "cc");
}

static inline void stub_crash(void)
{
    __asm__ volatile("hlt");
}

static inline _Noreturn void stub_enter_program(uint64_t entry, uint64_t stack)
{
    /* A program takes a non-zero rdx for a function to call at exit. */
    __asm__ volatile("mov %0, %%rsp; xor %%ebp, %%ebp; jmp *%1" : : "S"(stack), "c"(entry), "a"(0), "d"(0));
    __builtin_unreachable();
}
