/* The stub's two entry points: see sentry/arch/stub.h. This file is linked into the stub, not the sentry. */
#include "sentry/arch/stub.h"

/*
 * The loader runs below the room for the program's stack. The call's push makes the host grow the stack that
 * far. The `syscall` before `_start` is for the calls that the sentry injects into a held thread.
 */
__asm__(".text\n"
        ".globl _start\n"
        "    syscall\n"
        "_start:\n"
        "    mov %rsp, %rdi\n"
        "    sub (%rdi), %rsp\n"
        "    call stub_load\n");

_Static_assert(SLOT_TAG == 0xa7 && MACHINE_SLOT_STATE_AT == 0 && MACHINE_SLOT_RESULT_AT == 8 &&
                   MACHINE_SLOT_REGISTERS_AT == 64 &&
                   MACHINE_SLOT_REGISTERS_AT + offsetof(struct slot_registers, flags) == 184 &&
                   MACHINE_SLOT_STACK_TOP_AT == 5120,
               "the numbers below");

/*
 * A rewritten site jumps to the entry with r11 at its plain call. Like the real call, this may use only rcx
 * and r11, and leaves the flags in r11. No instruction changes the flags before they are saved, and the
 * program's stack is not used.
 */
__asm__(".macro each_register action\n"
        "    .set .Lat, 64\n"
        "    .irp name, rax, rdi, rsi, rdx, r10, r8, r9, r11, rsp, rbx, rbp, r12, r13, r14, r15\n"
        "        \\action \\name\n"
        "        .set .Lat, .Lat + 8\n"
        "    .endr\n"
        ".endm\n"
        ".macro save name\n"
        "    mov %\\name, .Lat(%rcx)\n"
        ".endm\n"
        ".macro restore name\n"
        "    .ifnc \\name, r11\n"
        "        mov .Lat(%r11), %\\name\n"
        "    .endif\n"
        ".endm\n"
        ".text\n"
        ".globl resident_entry, resident_saved\n"
        "resident_entry:\n"
        "    rdgsbase %rcx\n"
        "    movzbl %cl, %ecx\n"
        "    lea -0xa7(%rcx), %ecx\n"
        "    jrcxz 1f\n"
        "    jmp *%r11\n"
        "1:  rdgsbase %rcx\n"
        "    lea -0xa7(%rcx), %rcx\n"
        "    movl $0, (%rcx)\n"
        "    each_register save\n"
        "    lea 192(%rcx), %rsp\n"
        "resident_saved:\n"
        "    pushfq\n"
        "    cld\n"
        "    lea 5120(%rcx), %rsp\n"
        "    mov %rcx, %rbx\n"
        "    mov %rcx, %rdi\n"
        "    call stub_serve\n"
        "    mov %rax, %rcx\n"
        "    mov %rbx, %r11\n"
        "    lea 184(%r11), %rsp\n"
        "    popfq\n"
        "    each_register restore\n"
        "    mov 8(%r11), %rax\n"
        "    mov 184(%r11), %r11\n"
        "    jmp *%rcx\n");
