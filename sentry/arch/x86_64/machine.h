/* x86-64's constants and types. sentry/arch/machine.h says what each means. */
#pragma once

#include <asm/unistd.h>
#include <linux/audit.h>
#include <stdint.h>
#include <sys/user.h>

#include "base/macros.h"

#define MACHINE_NAME "x86_64"
#define MACHINE_NAME_32 "i686"
#define MACHINE_ELF 62 /* EM_X86_64 */
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define MACHINE_ADDRESS_END ((UINT64_C(1) << 47) - PAGE_BYTES)
#define MACHINE_O_LARGEFILE 0100000
#define MACHINE_STAT_BYTES 144
#define MACHINE_EXTENDED_REGSET 0x202 /* NT_X86_XSTATE */

/*
 * Linux has no such call for 64-bit programs, and yet container engines' seccomp profiles allow it. That
 * matters when csbx runs under such a profile, whose errno would win over the guests' filter.
 */
#define MACHINE_STUB_REPORT_CALL __NR_get_thread_area
#define MACHINE_STUB_REPORT_HANDLER sys_get_thread_area

#define MACHINE_SLOT_STATE_AT 0
#define MACHINE_SLOT_RESULT_AT 8
#define MACHINE_SLOT_REGISTERS_AT 64
#define MACHINE_SLOT_STACK_TOP_AT 5120

/*
 * A thread's GS base is its slot's address plus this. A GS base that a program set itself would be aligned.
 */
#define SLOT_TAG 0xa7

#define SITES_REGION_BYTES (68 * KIB)
#define SITES_CALL_BYTES 2
#define SITES_CONTEXT_BYTES 8

typedef struct user_regs_struct registers;

/* In the order in which stub/entry.c saves them. */
struct slot_registers {
    uint64_t number, arg[6];
    uint64_t plain_call;
    uint64_t stack, preserved[6];
    uint64_t flags;
};
