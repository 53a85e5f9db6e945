/*
 * The stack that a program starts with: its arguments, its environment and the auxiliary vector. Linux:
 * create_elf_tables().
 */
#pragma once

#include "sentry/kernel/exec/exec.h"

/* How much room it needs, as a multiple of 16. */
size_t exec_stack_bytes(const struct exec_plan *plan);
/*
 * Takes the memory to put it together in, while a lack of that can still be an errno. Returns 0 or -ENOMEM.
 */
int exec_stack_reserve(struct exec_plan *plan);

/*
 * Writes it just below the plan's `stack_top`, and notes its parts in `image`. Returns its start or -errno.
 */
long exec_stack_write(struct guest_memory *memory, struct exec_plan *plan, const struct stub_report *report,
                      struct image *image);
