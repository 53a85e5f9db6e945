/*
 * The streams that go into the sandbox. Pipes and sockets go as they are. Anything else (a file, a terminal,
 * /dev/null) is replaced by a pipe that this process copies, as runc does: a broken sentry that held the file
 * itself could open it again with more access, or change its mode.
 */
#pragma once

#include <pthread.h>

#include "base/macros.h"

/* The three standard ones, the log and the trace. */
#define MOST_STREAMS 5

struct stream_copy {
    int outer;     /* our own duplicate of what was given */
    int near, far; /* the pipe's two ends; the sandbox gets the far one */
    bool inward;
    bool running;
    pthread_t thread;
};

/* Zeroed, it has none. */
struct streams {
    struct stream_copy copies[MOST_STREAMS];
    size_t count;
    int error; /* the errno of the first streams_add() that failed */
};

/* Returns the descriptor for the sandbox to inherit in place of `fd`, or -1. */
int streams_add(struct streams *streams, int fd, bool inward);
/* Call once the sandbox has been forked. Returns 0 or -errno. */
int streams_start(struct streams *streams);
/* Call once the sandbox has ended. Waits until its output has been written. */
void streams_finish(struct streams *streams);
