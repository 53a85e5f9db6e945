/* x86-64's side of base/arch/cpu.h. */
#pragma once

#include <asm/prctl.h>

#define PAGE_BYTES 4096UL
#define CPU_SECCOMP_NAME "SCMP_ARCH_X86_64"
#define CPU_FAST_PATH_NEEDS_ALL "FSGSBASE and RDTSCP"
#define CPU_FAST_PATH_NEEDS_ANY "FSGSBASE or RDTSCP"

/* The operations of arch_prctl that the host runs for a guest. None reaches beyond the calling process. */
#define CPU_ARCH_PRCTL_OPERATIONS(each) \
    each(ARCH_SET_FS), each(ARCH_GET_FS), each(ARCH_SET_GS), each(ARCH_GET_GS), each(ARCH_GET_XCOMP_SUPP), \
        each(ARCH_GET_XCOMP_PERM), each(ARCH_REQ_XCOMP_PERM)
