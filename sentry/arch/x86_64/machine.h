/* What the kernel has to know of the processor. */
#pragma once

#include <linux/audit.h>

#define MACHINE_NAME "x86_64"
#define MACHINE_NAME_32 "i686" /* what uname says under PER_LINUX32 */
#define MACHINE_ELF 62         /* EM_X86_64 */
#define MACHINE_ADDRESS_END ((UINT64_C(1) << 47) - 4096)
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64
