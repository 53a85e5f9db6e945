/* A system call, apart from the registers that a processor keeps it in. */
#pragma once

#include "sentry/arch/guest_memory.h"

struct call {
    long number;
    uint64_t arg[6];
    guest_address next_instruction;
};
