/*
 * A TCP connection on a guarded link. stream_setup.c makes its connection to the server, and stream.c then
 * moves its bytes. What the guest sends is held here until it has been inspected and the host has taken it.
 * What arrives stays in the host's socket until the pair has taken it.
 */
#pragma once

#include <sys/epoll.h>

#include "broker/egress/dial.h"
#include "broker/egress/ech_probe.h"
#include "broker/egress/flow.h"
#include "broker/egress/inspection.h"
#include "broker/egress/interception.h"
#include "broker/egress/meter.h"

#define STREAM_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

struct stream {
    struct flow flow;
    struct contact contact;
    struct inspection inspection;
    enum interception interception;
    struct meter_waiter waiter;
    struct timer stall;    /* runs once it is released */
    size_t unacknowledged; /* in the host's socket, when that timer was set */

    bool connecting; /* it dials, or waits for an ECH probe; no byte moves meanwhile */
    struct dial dial;
    struct ech_waiter ech;
    bool began_with_ech;

    /*
     * Buffered bytes from the guest. The first `sent` are sent, `cleared` may be sent, and `judged` are
     * parsed.
     */
    struct buffer held;
    size_t sent, cleared, judged;

    bool guest_finished, sending_over, receiving_over;
    bool inward_first;
};

/* stream.c */

/* Makes a stream that has no host socket yet. Returns the sentry's end, or -errno. */
int stream_create(const struct contact *contact, struct network_reply *reply, struct stream **out);
void stream_destroy(struct stream *stream);
/* Ends the sending direction, with `error` for the guest. */
void stream_fail_sending(struct stream *stream, int error);
/* Ends both directions so, and resets the host's connection. */
void stream_fail(struct stream *stream, int error);
/* Moves what can move. It may destroy the stream. */
void stream_pump(struct stream *stream);

/* stream_setup.c */

/* Call at each event of the host's socket while the stream is `connecting`. It may destroy the stream. */
void stream_continue_connecting(struct stream *stream, uint32_t events);
void stream_stop_connecting(struct stream *stream);
/*
 * Call for a hello with the ECH extension, once the gate has admitted its name and before it counts as
 * judged. Returns why it must not be sent, or NULL. The stream may be `connecting` again then, and fails
 * later if need be.
 */
const char *stream_check_ech(struct stream *stream);
