/* What the platform's fast path has to ask the kernel: the hooks of the same names. */
#pragma once

#include "sentry/kernel/task.h"

void fast_path_keep_program_code(const struct task *task, guest_address *addresses, size_t count);
enum processor_supply fast_path_processor_supply(bool overlapping);
