/*
 * Reading and editing the system call in a stopped thread's registers: the counterpart of Linux's
 * <asm/syscall.h>. The functions work on a copy, which the caller gets and sets with ptrace.
 */
#pragma once

#include "sentry/arch/call.h"
#include "sentry/arch/machine.h"

/* At a stop in or after a call. The number is -1 if the thread was in none. */
struct call registers_call(const registers *from);
void registers_set_call(registers *to, const struct call *call);
void registers_set_number(registers *to, long number);
long registers_result(const registers *from);
void registers_set_result(registers *to, long result);
/* Sets the result and marks the call as over, so that the host neither runs nor restarts it. */
void registers_finish_call(registers *to, long result);
/* The thread is just after a call instruction. Moves it back to execute that again, for `call`. */
void registers_repeat(registers *to, const struct call *call);
/*
 * The thread is just before a call instruction. Makes it look as if the call had been made and had given the
 * restart code `result`.
 */
void registers_enter_call(registers *to, long result);
guest_address registers_stack(const registers *from);
void registers_set_stack(registers *to, guest_address stack);
guest_address registers_instruction(const registers *from);
void registers_set_instruction(registers *to, guest_address instruction);
/* Sets them as a successful execve leaves them. */
void registers_start_program(registers *to, guest_address entry, guest_address stack);
/* Whether this offset in Linux's struct user is that of a hardware breakpoint's address. */
bool registers_is_breakpoint_address(uint64_t offset);

/*
 * The rest is for the fast path. One register, the slot base, leads the stub to its thread's slot
 * (sentry/stub/slot.h). The slot's address is 0 if there is none.
 */
guest_address registers_slot(const registers *from);
void registers_set_slot(registers *to, guest_address slot);
/* False if the program uses the slot base register itself. */
bool registers_have_room_for_slot(const registers *from);
/*
 * The thread is in the stub's entry code, which has saved nothing yet. Sends it to the trampoline's plain
 * call.
 */
void registers_leave_entry(registers *to);
/*
 * Moves the thread to `next_instruction`, with the scratch registers as a call instruction just before it
 * would have left them.
 */
void registers_set_return(registers *to, guest_address next_instruction);
/* Puts back what the entry code saved. `has_flags` is false if it had not yet saved the flags. */
void registers_restore_from_slot(registers *to, const struct slot_registers *saved, bool has_flags);
