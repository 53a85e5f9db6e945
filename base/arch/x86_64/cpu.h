/* What the runtime, too, has to know of the processor. The sentry's share is in sentry/arch. */
#pragma once

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <stdbool.h>
#include <sys/auxv.h>

#define MACHINE_SECCOMP_NAME "SCMP_ARCH_X86_64"
#define HAS_RDTSCP (1U << 27)

static inline bool machine_has_fast_path(void)
{
    unsigned eax, ebx, ecx, edx;
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE && __get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) &&
           edx & HAS_RDTSCP;
}
