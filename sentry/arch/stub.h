/*
 * Between the stub's C code (sentry/stub) and its entry code, which is the processor's stub/entry.c: the
 * counterpart of Linux's entry_64.S. There are two ways in. The host starts the stub at `_start`, which leads
 * to stub_load(). A rewritten call site jumps to `resident_entry`, which leads to stub_serve().
 */
#pragma once

#include "sentry/arch/machine.h"

#pragma GCC visibility push(hidden)

struct slot;
struct stub_plan;

/* Called with the initial stack pointer, on a stack that is `plan->stack_bytes` below it. */
_Noreturn void stub_load(const struct stub_plan *plan);

/*
 * Called on the slot's stack, with the slot's state zeroed and the program's registers in its
 * `struct slot_registers`. That has at least the call's `number` and `arg`, the `stack` pointer, and
 * `plain_call`: the address of the trampoline's instruction that makes the real call.
 *
 * Returns the address to go on at. The entry code first restores the registers, and puts the slot's `result`
 * into the one that holds a call's result.
 */
uint64_t stub_serve(struct slot *slot);

/*
 * From `resident_entry` up to `resident_saved`, registers_leave_entry() can undo what the entry code has
 * done. At `resident_saved` all registers but the flags are in the slot, and after that instruction the flags
 * are too.
 */
extern const char resident_entry[], resident_saved[];

/* The bounds of the stub's image, from the linker. */
__attribute__((visibility("hidden"))) extern const char stub_start[] __asm__("__ehdr_start"),
    stub_end[] __asm__("__etext");

#pragma GCC visibility pop
