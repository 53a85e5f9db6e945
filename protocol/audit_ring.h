/*
 * The audit ring carries the sentry's records to the broker. It is a ring buffer in shared memory, like
 * perf's, so a record costs no host call and survives the sentry's death. The sentry waits when the ring is
 * full. The broker never waits, and validates all that it reads there.
 */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "protocol/audit_record.h"

#define AUDIT_RING_BYTES (256 * KIB)

/* Positions count bytes from the start, and wrap around. */
struct audit_ring {
    /* Written by the sentry */
    _Alignas(64) _Atomic uint32_t written;
    _Atomic uint64_t output_bytes; /* that guests have written to the standard streams and the terminal */
    _Atomic uint64_t open_lines;   /* a bit for each of those, set while its last byte is no newline */
    /* Written by the broker */
    _Alignas(64) _Atomic uint32_t taken;
    _Atomic uint32_t asleep; /* the broker is waiting for the doorbell; the sentry clears this */
    _Alignas(64) char bytes[AUDIT_RING_BYTES];
};

/* The sentry's end. Without a ring, the other fields mean nothing. */
struct audit_channel {
    struct audit_ring *ring; /* NULL if nothing in the policy could give rise to a record */
    int ring_fd;             /* its shared region */
    int doorbell;            /* an eventfd */
    dev_t log_device;        /* the log on the host, for the sentry to hide; zeros without one */
    ino_t log_inode;
};

/* Waits for room if it has to. */
void audit_ring_append(const struct audit_channel *channel, const struct audit_record *record);
/* Wakes the broker now, instead of at its next periodic drain. */
void audit_ring_hurry(const struct audit_channel *channel);

/* The broker's end, in its own memory. */
struct audit_reader {
    struct audit_ring *ring;
    uint32_t taken, written;
    char subject[AUDIT_MAX_SUBJECT_BYTES + 1], detail[AUDIT_MAX_DETAIL_BYTES + 1];
};

/* Starts a pass over the records that are there now, which are at most a ring's worth. */
void audit_reader_begin(struct audit_reader *reader);
/* Returns 1 and a record that lasts until the next call, 0 at the end of the pass, or -EBADMSG. */
int audit_reader_next(struct audit_reader *reader, struct audit_record *out);
/* Gives the room back to the sentry. */
void audit_reader_end(struct audit_reader *reader);
/* Asks the sentry to signal the doorbell at its next record. Returns false if a record is already waiting. */
bool audit_reader_sleep(struct audit_reader *reader);
