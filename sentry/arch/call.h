/* A system call's number and arguments, independent of the registers that hold them: Linux's seccomp_data. */
#pragma once

#include "sentry/arch/guest_memory.h"

struct call {
    long number;
    uint64_t arg[6];
    guest_address next_instruction;
};
