/*
 * The processes of `csbx exec`. The broker asks for each, and the sentry tracks it until it has reported the
 * exit.
 */
#pragma once

#include "protocol/sentry_messages.h"

void execs_init(int broker_channel);

/* MESSAGE_STREAM and MESSAGE_EXEC. Both take over `fd`, which is -1 if the sentry had no room for it. */
void execs_add_stream(int fd);
void execs_start(uint64_t id, int fd);

/* NULL once it has been reported to have exited. */
struct process *execs_find(uint64_t id);
