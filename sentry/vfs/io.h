/*
 * The caller's side of a read or a write: guest buffers, sentry memory or, for splice, another file. Linux:
 * struct iov_iter.
 *
 * Any transfer may come up short or fail. A source therefore offers its bytes with io_put(), drops only as
 * many as were taken, and returns a negative result unchanged.
 */
#pragma once

#include "base/ring.h"
#include "sentry/arch/guest_memory.h"

/* Linux moves at most this much in one call. */
#define IO_MAX_BYTES 0x7ffff000UL

struct io {
    /* Moves up to `local.iov_len` bytes at position `done`. Returns how many (at least one) or -errno. */
    ssize_t (*move)(struct io *io, enum guest_direction direction, struct iovec local);
    void *context;
    const struct guest_range *ranges;
    size_t range_count;

    size_t left; /* bytes not yet moved */
    size_t done; /* bytes moved, earlier runs of a parked call included */

    bool nonblocking; /* O_NONBLOCK, MSG_DONTWAIT or the like: -EAGAIN goes to the guest */
    bool append;
    bool continues; /* an earlier part of the same write has succeeded */
    /*
     * An operation that returns -EAGAIN may set `timeout` (nanoseconds, counted from the first time that it
     * does). Once that has passed it is run with `timed_out` set, and its result is final.
     */
    int64_t timeout;
    bool timed_out;
};

/* `ranges` must outlive the io, and their sizes sum to at most IO_MAX_BYTES. */
struct io io_for_guest(struct guest_memory *memory, const struct guest_range *ranges, size_t count);
struct io io_for_local(void *data, size_t size);

/* Move up to `size` bytes to or from the caller. Return how many (0 only if none was asked for) or -errno. */
ssize_t io_put(struct io *io, const void *data, size_t size);
ssize_t io_get(struct io *io, void *data, size_t size);

/* For records: all `size` bytes, or -EFAULT (or another -errno) and nothing counted as moved. Return 0. */
int io_put_all(struct io *io, const void *data, size_t size);
int io_get_all(struct io *io, void *data, size_t size);

/* Like io_put() and io_get() over two spans. */
ssize_t io_put_spans(struct io *io, const struct iovec spans[2]);
ssize_t io_get_spans(struct io *io, const struct iovec spans[2]);
/* Offers up to `size` bytes of the ring from `offset` on, and leaves them in it. */
ssize_t io_put_ring(struct io *io, const struct ring *ring, size_t offset, size_t size);
/* Appends up to `size` bytes to the ring. */
ssize_t io_get_ring(struct io *io, struct ring *ring, size_t size);
ssize_t io_put_zeroes(struct io *io, size_t size);

/* Counts `size` more bytes as moved, or with io_rewind() fewer. */
void io_skip(struct io *io, size_t size);
void io_rewind(struct io *io, size_t size);
