/* One line on standard error that is rewritten as a step goes on. Silent unless that is a terminal. */
#pragma once

#include "base/macros.h"

/* `total` is in bytes, or 0 if it is not known. */
void progress_start(const char *step, uint64_t total);
void progress_update(uint64_t done);
/* Wipes the line. Any process may do it for the one that drew it. */
void progress_clear(void);
