#include "sentry/platform/registers_x86_64.h"

#define SYSCALL_INSTRUCTION_BYTES 2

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
    to->rip -= SYSCALL_INSTRUCTION_BYTES;
}

guest_address registers_stack(const registers *from)
{
    return from->rsp;
}

void registers_set_stack(registers *to, guest_address stack)
{
    to->rsp = stack;
}
