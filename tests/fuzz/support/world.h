/*
 * A sandbox on the fake platform: the usual /proc, /sys and /dev, read-only, and a tmpfs on /tmp, which is
 * the working directory. Its files are backed by a small tmpfs of this process's own.
 */
#pragma once

#include "tests/fuzz/support/platform.h"

void world_create(void);

/* Returns the first task of an input, whose id is 2. */
struct task *world_enter(void);
/* Ends the tasks, and removes all that they have made. */
void world_leave(void);

void world_empty_directory(const struct path *directory);
/* Writes a file that can be executed. */
void world_write(struct task *task, const char *path, struct reader contents);
/* Moves the monotonic clock on, which otherwise all but stands, and does what is then due. */
void world_turn(int64_t later);
