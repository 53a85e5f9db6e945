/*
 * The processes of `csbx exec`. The broker asks for each, and the sentry tracks it until it has reported the
 * exit.
 */
#pragma once

#include "protocol/guest_process.h"
#include "protocol/sentry_messages.h"

void execs_init(int broker_channel);

/* MESSAGE_STREAM and MESSAGE_EXEC. Both take over `fd`, which is -1 if the sentry had no room for it. */
void execs_add_stream(int fd);
void execs_start(uint64_t id, int fd);

/* The streams that have been added, for a step. They last until the drop. Returns 0 or -errno. */
int execs_sort_streams(bool terminal, struct guest_streams *out);
void execs_drop_streams(void);

/* NULL once it has been reported to have exited. */
struct process *execs_find(uint64_t id);
