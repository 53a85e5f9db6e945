/* Messages for the operator. Each is one line in one write, with control characters replaced. */
#pragma once

#include "base/macros.h"

/* Where warnings and debug lines go (standard error at first), and whether debug lines are wanted. */
void log_configure(int fd, bool debug);
int log_fd(void);

void log_error(const char *format, ...) PRINTF_LIKE(1, 2);
void log_warning(const char *format, ...) PRINTF_LIKE(1, 2);
void log_debug(const char *format, ...) PRINTF_LIKE(1, 2);
