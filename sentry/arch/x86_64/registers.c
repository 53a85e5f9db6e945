#include "sentry/arch/registers.h"

struct call registers_call(const registers *from)
{
    /* The kernel, and so the filter, looks only at the lower half of the number. */
    return (struct call){
        (int)from->orig_rax, {from->rdi, from->rsi, from->rdx, from->r10, from->r8, from->r9}, from->rip};
}

void registers_set_call(registers *to, const struct call *call)
{
    to->orig_rax = (uint64_t)call->number;
    to->rdi = call->arg[0];
    to->rsi = call->arg[1];
    to->rdx = call->arg[2];
    to->r10 = call->arg[3];
    to->r8 = call->arg[4];
    to->r9 = call->arg[5];
}

void registers_set_number(registers *to, long number)
{
    to->orig_rax = (uint64_t)number;
}

long registers_result(const registers *from)
{
    return (long)from->rax;
}

void registers_set_result(registers *to, long result)
{
    to->rax = (uint64_t)result;
}

void registers_finish_call(registers *to, long result)
{
    to->orig_rax = (uint64_t)-1;
    to->rax = (uint64_t)result;
}

void registers_repeat(registers *to, const struct call *call)
{
    registers_set_call(to, call);
    registers_finish_call(to, call->number);
    to->rip -= SITES_CALL_BYTES;
}

void registers_enter_call(registers *to, long result)
{
    to->orig_rax = to->rax;
    to->rax = (uint64_t)result;
    to->rip += SITES_CALL_BYTES;
}

guest_address registers_stack(const registers *from)
{
    return from->rsp;
}

void registers_set_stack(registers *to, guest_address stack)
{
    to->rsp = stack;
}

guest_address registers_instruction(const registers *from)
{
    return from->rip;
}

void registers_set_instruction(registers *to, guest_address instruction)
{
    to->rip = instruction;
}

void registers_start_program(registers *to, guest_address entry, guest_address stack)
{
    const uint64_t interrupts_enabled = 0x202;
    *to = (registers){.orig_rax = __NR_execve,
                      .rip = entry,
                      .cs = to->cs,
                      .eflags = interrupts_enabled,
                      .rsp = stack,
                      .ss = to->ss};
}

bool registers_is_breakpoint_address(uint64_t offset)
{
    return offset >= offsetof(struct user, u_debugreg[0]) && offset <= offsetof(struct user, u_debugreg[3]);
}

guest_address registers_slot(const registers *from)
{
    return (uint8_t)from->gs_base == SLOT_TAG ? from->gs_base - SLOT_TAG : 0;
}

void registers_set_slot(registers *to, guest_address slot)
{
    to->gs_base = slot ? slot + SLOT_TAG : 0;
}

bool registers_have_room_for_slot(const registers *from)
{
    return !from->gs_base;
}

void registers_leave_entry(registers *to)
{
    to->rip = to->r11;
}

void registers_set_return(registers *to, guest_address next_instruction)
{
    to->rip = to->rcx = next_instruction;
    to->r11 = to->eflags;
}

void registers_restore_from_slot(registers *to, const struct slot_registers *saved, bool has_flags)
{
    const uint64_t *arg = saved->arg;
    registers_set_call(
        to, &(struct call){(long)saved->number, {arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]}, 0});
    if (has_flags)
        to->eflags = saved->flags;
    to->rsp = saved->stack;
    to->rbx = saved->preserved[0];
    to->rbp = saved->preserved[1];
    to->r12 = saved->preserved[2];
    to->r13 = saved->preserved[3];
    to->r14 = saved->preserved[4];
    to->r15 = saved->preserved[5];
}
