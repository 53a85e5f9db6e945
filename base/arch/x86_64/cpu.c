#include "base/arch/cpu.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <sys/auxv.h>

#define HAS_RDTSCP (1U << 27)

bool cpu_has_fast_path(void)
{
    unsigned eax, ebx, ecx, edx;
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE && __get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) &&
           edx & HAS_RDTSCP;
}
