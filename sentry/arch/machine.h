/*
 * The processor, as the rest of the sentry and the stub see it: Linux's arch/ and <asm/...>. The headers in
 * this directory are the interface, and this one picks the subdirectory that implements it. The Makefile
 * compiles only that one. A port adds a subdirectory here, in base/arch and in broker/arch, and revises the
 * call table, protocol/calls.def.
 *
 * The processor's machine.h defines:
 *
 *   MACHINE_NAME, MACHINE_NAME_32    what uname says, and what it says under PER_LINUX32
 *   MACHINE_ELF, MACHINE_AUDIT_ARCH  the processor's EM_ and AUDIT_ARCH_ values
 *   MACHINE_ADDRESS_END              the end of user memory (TASK_SIZE)
 *   MACHINE_O_LARGEFILE              the kernel's O_LARGEFILE, which the C library defines as 0
 *   MACHINE_STAT_BYTES               the size of the kernel's struct stat, which must be the C library's too
 *   MACHINE_EXTENDED_REGSET          the NT_ value of the register set that has all vector registers
 *   MACHINE_STUB_REPORT_CALL         the call by which the stub reports a load (sentry/stub/protocol.h)
 *   MACHINE_STUB_REPORT_HANDLER      the name that the call table gives that call's handler
 *   MACHINE_SLOT_*_AT                where the stub's entry code expects the fields of a slot
 *   SITES_*_BYTES                    see sites.h
 *   registers                        the type that PTRACE_GETREGS fills in: see registers.h
 *   struct slot_registers            what the stub's entry code saves: see stub.h
 *
 * Other layouts that vary, such as struct termios, come from the kernel's own <asm/...> headers.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/*
 * The processor's instructions.h defines these. All but the first are for the stub, which has no C library.
 */
static inline uint64_t cycles_read(void);
/* Also gives the number of the processor that the thread runs on. */
static inline uint64_t cycles_read_with_processor(uint32_t *processor);
/* Makes a system call. Returns its result or -errno. */
static inline long stub_call(long number, uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e,
                             uint64_t f);
/* memcpy, without vector registers. */
static inline void stub_copy(void *to, const void *from, size_t size);
/* Faults unless the byte is writable, and leaves it unchanged even if another thread is writing it. */
static inline void stub_probe_write(uint64_t address);
/* Raises SIGSEGV. */
static inline void stub_crash(void);
/* Jumps to a program's entry point, with the registers that the ELF ABI asks for. */
static inline _Noreturn void stub_enter_program(uint64_t entry, uint64_t stack);

#ifdef __x86_64__
#include "sentry/arch/x86_64/instructions.h"
#include "sentry/arch/x86_64/machine.h"
#endif
