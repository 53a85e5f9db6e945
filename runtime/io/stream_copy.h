/*
 * One thread that copies between a descriptor of the caller's and a pipe into or out of the sandbox. The
 * caller's descriptor is shared with other programs and cannot be made non-blocking, hence the thread.
 */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "runtime/io/clipboard_filter.h"
#include "runtime/io/truncation.h"

enum stream_kind {
    STREAM_INPUT,
    STREAM_OUTPUT,  /* standard output or standard error */
    STREAM_CONSOLE, /* what console.h reads from the pty; --truncate-output limits these two kinds */
    STREAM_OTHER_OUTPUT,
    STREAM_MESSAGES, /* csbx's own, which go on after the job has ended */
};

struct stream_copy {
    enum stream_kind kind;
    char name[32];    /* for messages */
    int outer;        /* our own duplicate of what was given, or -1 if nothing is copied */
    int near, far;    /* the pipe's two ends; the sandbox gets the far one */
    bool is_terminal; /* as input, it has a socket pair for the pipe: see protocol/on_demand.h */

    /* Of a file on input. It is read from `start` on, without moving the position that the caller shares. */
    off_t start; /* -1 for anything else */
    off_t sent;
    int unread; /* a duplicate of `far` that tells how much the job has left in the pipe, or -1 */

    struct truncation truncation; /* with a limit of 0, there is none */
    struct clipboard_filter clipboard;

    enum {
        COPY_NEW,
        COPY_RUNNING,
        COPY_JOINED
    } state;
    pthread_t thread;
    /* Valid once the thread has been joined. */
    int error; /* an errno, or 0. A reader that has gone is none: the job gets EPIPE, as it would natively. */
    uint64_t omitted;
};

#define STREAM_COPY_INIT(of_kind) \
    ((struct stream_copy){.kind = (of_kind), .outer = -1, .near = -1, .far = -1, .start = -1, .unread = -1})

/* Makes `fd`, a file of type `mode`, the outer side of a copy that has its pipe. Returns 0 or -errno. */
int stream_copy_connect(struct stream_copy *copy, int fd, mode_t mode);
/* Does nothing without an outer side, or a second time. Returns 0 or -errno. */
int stream_copy_start(struct stream_copy *copy);
/* Stops an input, and moves a file's position to just after the last byte that the job has read. */
void stream_copy_stop_input(struct stream_copy *copy);
/*
 * Waits until an output has ended and been written. At the deadline (see protocol/output_drain.h) its error
 * is ETIMEDOUT.
 */
void stream_copy_drain(struct stream_copy *copy, int64_t *deadline);
/* The thread must not be running. */
void stream_copy_close(struct stream_copy *copy);
