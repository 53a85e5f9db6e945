/*
 * Draining a job's output. Once the sandbox has ended, the broker asks the copier (its creator or a relay
 * process, whichever copies the streams) to write what is left within a timeout. The answer goes into the
 * exit status, the report and the log. So a failed write fails the job, and no stalled reader can keep csbx
 * running past a ceiling.
 */
#pragma once

#include "base/clock.h"
#include "base/error.h"

/* How long a reader gets for the rest of the output of a job that was stopped. */
#define DRAIN_GRACE (2 * SECOND)
/* How long it gets after that for csbx's own message. */
#define DRAIN_MESSAGE_GRACE SECOND

struct drain_result {
    struct error error; /* with code 0 if all was written, and ETIMEDOUT if some was not read in time */
    uint64_t omitted;   /* bytes that --truncate-output has left out */
};

/*
 * The broker's side. The copier gets `timeout` for its writes. Without an answer in `answer_timeout` the
 * result is empty and the socket is closed. Either may be TIME_NEVER. If the copier has died, the error is
 * ECHILD.
 */
struct drain_result drain_ask(int *copier, int64_t timeout, int64_t answer_timeout);

/* A process's exit status, or exit_status_after_loss() if some of its output was lost. */
int drain_exit_status(const struct drain_result *result, int status);

/* The copier's side. Waits for the request, and returns false if the broker has closed the socket instead. */
bool drain_await_request(int broker, int64_t *deadline);
/* Returns false if the broker has given up waiting. */
bool drain_answer(int broker, const struct drain_result *result);

/*
 * Returns the time until which to wait before calling again, or 0 once `*deadline` has passed. A pending
 * signal that asks this process to end brings `*deadline` forward to DRAIN_GRACE from now.
 */
int64_t drain_next_check(int64_t *deadline);
/* Writes to a descriptor whose reader may have stalled. Returns 0 or -errno, -ETIMEDOUT at the deadline. */
int drain_write(int fd, const void *data, size_t size, int64_t *deadline);
