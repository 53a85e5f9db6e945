/* Internals shared by the three files that implement sandbox.h. */
#pragma once

#include "broker/control/workload.h"

/* workload_channel.c */

/* Gives the setup the sentry's end. Returns 0 or -errno. */
int channel_open(struct sandbox_setup *setup, struct error *error);
/* While creating: waits for a message of this type. `fd` may be NULL. Returns 0 or -errno. */
int channel_expect(enum sentry_message_type type, int *fd, struct error *error);
/*
 * Switches to the event loop, after which nothing blocks. `handle` gets each whole message, unchecked.
 * Returns 0 or -errno.
 */
int channel_serve(void (*handle)(const struct sentry_message *message));
/* Handles the messages that an exited sentry has left in the socket. */
void channel_drain(void);
/*
 * Queues a message after each of `streams` as a MESSAGE_STREAM: all or none. It takes copies of those and of
 * `fd`, which may be -1. Returns 0 or -errno.
 */
int channel_send_with(const int *streams, size_t count, const struct sentry_message *message, int fd);
int channel_send(enum sentry_message_type type, int number, uint64_t id);
/* Copies the untrusted error of a MESSAGE_FAILED, and sanitises it for printing. Returns -code. */
int channel_take_error(const struct sentry_message *message, struct error *error);

/* workload_exec.c */

/* Queues MESSAGE_EXEC or MESSAGE_STEP after its streams. Returns 0 or -errno. */
int workload_send_process(const struct sentry_message *request, int flat,
                          const struct guest_streams *streams);
/* Ignores a message that makes no sense for its exec. */
void workload_exec_handle(const struct sentry_message *message);
/* Gives every exec that is left its last callback. */
void workload_exec_end_all(void);
