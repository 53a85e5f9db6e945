/*
 * The platform callbacks with which the fast path asks the kernel about the host: which addresses hold code
 * that may be patched, and whether a processor is free. See struct platform_callbacks.
 */
#pragma once

#include "sentry/kernel/task.h"

void fast_path_keep_program_code(const struct task *task, guest_address *addresses, size_t count);
enum processor_supply fast_path_processor_supply(unsigned sharing);
