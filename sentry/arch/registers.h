/* Where x86-64 keeps a system call. */
#pragma once

#include "sentry/arch/call.h"
#include "sentry/arch/machine.h"

/* At a stop in or after a call. The number is -1 if the thread was in none. */
struct call registers_call(const registers *from);
void registers_set_call(registers *to, const struct call *call);
long registers_result(const registers *from);
void registers_set_result(registers *to, long result);
/* The call is over: the host neither runs nor restarts it. */
void registers_finish_call(registers *to, long result);
/* From after the instruction that made a call, makes the thread execute it again, for `call`. */
void registers_repeat(registers *to, const struct call *call);
/* From before that instruction, makes it look as if the call had been made and given this restart code. */
void registers_enter_call(registers *to, long result);
guest_address registers_stack(const registers *from);
void registers_set_stack(registers *to, guest_address stack);
guest_address registers_instruction(const registers *from);
void registers_set_instruction(registers *to, guest_address instruction);

/* The fast path's. The slot's address is 0 if there is none. */
guest_address registers_slot(const registers *from);
void registers_set_slot(registers *to, guest_address slot);
bool registers_have_room_for_slot(const registers *from);
/* From the start of the stub's entry, goes to the plain call. */
void registers_leave_entry(registers *to);
/* Goes on from there, with what a `syscall` just before it would have left in rcx and r11. */
void registers_set_return(registers *to, guest_address next_instruction);
void registers_restore_from_slot(registers *to, const struct slot_registers *saved, bool has_flags);
