/* Memory that a process shares with a program that it starts. Neither can change its size. */
#pragma once

#include <stddef.h>

/* Makes and maps zeroed memory. Returns the descriptor to hand on, or -errno. */
int shared_region_create(size_t size, void **out);
/* Maps the region of `fd`, and closes that. NULL on failure. */
void *shared_region_attach(int fd, size_t size);
