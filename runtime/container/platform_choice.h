/* Chooses the platform, seccomp notification or ptrace, from --platform and what this kernel supports. */
#pragma once

#include "base/error.h"

enum platform_choice {
    PLATFORM_AUTOMATIC,
    PLATFORM_SECCOMP,
    PLATFORM_PTRACE,
};

/* `*notify` is true for the seccomp platform. Returns 0 or -errno. */
int platform_choice_settle(enum platform_choice choice, bool *notify, struct error *error);
