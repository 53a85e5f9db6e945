/*
 * Starts the steps that the broker asks for, and reports on them. A step is reported as ended once its
 * command has exited and, if it was killed, all its other processes too. The broker can go on signalling it
 * for as long as it has a process. sentry/kernel/step.h keeps the membership.
 */
#pragma once

#include "protocol/guest_process.h"
#include "protocol/sentry_messages.h"

void launched_steps_init(int broker_channel);

/* MESSAGE_STEP, with its flat step as `fd`, or -1. The streams are those that sentry/boot/execs.h has
 * collected. */
void launched_steps_start(uint32_t id, int fd);
/* MESSAGE_SIGNAL_STEP_COMMAND, MESSAGE_SIGNAL_STEP and MESSAGE_STEP_VERDICT. */
void launched_steps_signal(const struct sentry_message *message);
