/*
 * The streams of one process in the sandbox. Pipes and sockets go in as they are. Anything else (a file, a
 * terminal, /dev/null) is replaced by a pipe that csbx copies, as runc does: a broken sentry that held the
 * file itself could open it again with more access, or change its mode. Call with all signals blocked.
 */
#pragma once

#include "base/buffer.h"
#include "protocol/output_drain.h"
#include "runtime/io/stream_copy.h"

/* Time for a relay to write what a process has left, where that process's children may keep it going. */
#define STREAMS_GRACE SECOND

/* Zeroed, it has none. */
struct streams {
    struct buffer copies;
    int error;         /* the errno of the first streams_add() that failed */
    bool detached;     /* the caller's shell goes on reading its terminal, so the sandbox must not */
    uint64_t truncate; /* --truncate-output, or 0 */
    pid_t relay;       /* 0 unless a process does the copying */
    int lifeline;      /* a socket to the relay, which takes drain_ask() */
};

/* Returns the descriptor for the sandbox to inherit in place of `fd`, or -1. `name` is for messages. */
int streams_add(struct streams *streams, int fd, enum stream_kind kind, const char *name);
/* The same for each of standard input, output and error. */
void streams_add_standard(struct streams *streams, const int given[3], int out[3]);
/* 0, or the -errno of the first streams_add() that failed. */
int streams_result(const struct streams *streams, struct error *error);

/*
 * Two ways to go on once the sandbox has its descriptors. The first copies in threads of this process. The
 * second leaves that to a relay, and closes this process's descriptors.
 */
int streams_start(struct streams *streams, struct error *error);
void streams_close(struct streams *streams);
/* The part of streams_start() that need not wait for the creation to succeed, since it takes no input. */
int streams_start_output(struct streams *streams, struct error *error);

/* Stops the input, and waits until the process's output has ended and been written, or for `*deadline`. */
struct drain_result streams_drain(struct streams *streams, int64_t *deadline);
/* The same, and then for csbx's own messages. Closes the streams. Harmless after streams_close(). */
void streams_finish(struct streams *streams, int64_t *deadline);

/* Forks a child that copies, if there is anything to copy. Returns 0 or -errno. */
int streams_fork_relay(struct streams *streams, struct error *error);
/* Has that child finish, and waits for it for at most `timeout`. */
void streams_finish_relay(struct streams *streams, int64_t timeout);
