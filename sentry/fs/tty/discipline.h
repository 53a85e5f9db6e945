/*
 * The line discipline (Linux's n_tty.c): what happens to bytes between the two sides of a terminal. "Input"
 * is what the master types and the slave reads; "output" is what the slave writes, or is echoed, and the
 * master reads.
 *
 * It knows nothing of files or processes. It records the wake-ups that are due in `wakeups` and the signals
 * in `signals`, and its owner collects both after each call.
 */
#pragma once

#include <asm/termbits.h>

#include "sentry/vfs/io.h"

/* Linux's size. A line can be this long, its end included. */
#define DISCIPLINE_CELLS 4096
/* How much either side can write before it has to wait for the other. */
#define DISCIPLINE_QUEUE_BYTES (64 * KIB)

enum {
    WAKE_INPUT = 1,       /* the slave may have something to read */
    WAKE_INPUT_ROOM = 2,  /* the master may be able to write */
    WAKE_OUTPUT = 4,      /* the master may have something to read */
    WAKE_OUTPUT_ROOM = 8, /* the slave may be able to write */
};

struct discipline {
    struct termios2 settings;
    unsigned wakeups;
    uint64_t signals; /* for the foreground group; bit N is signal N */

    /* Input that is typed but not processed, since `cells` is full. */
    struct ring typed;
    size_t typed_scanned; /* how much of it has had its effect on flow control */

    /* Processed input: a circular queue, whose positions only grow. See cells.h. */
    uint16_t cells[DISCIPLINE_CELLS];
    size_t first, line_start, end; /* the line that is being edited starts at `line_start` */
    bool literal_next, erasing;

    struct ring output;
    size_t withheld; /* echoes at the end of `output` that wait for it to be started */
    unsigned column, line_column;
    bool stopped, suspended; /* `suspended` is by tcflow(), which no typed character undoes */

    bool packet_mode;
    uint8_t packet_status; /* TIOCPKT_ bits that the master has yet to read */
};

/* discipline.c. The structure starts zeroed. */
void discipline_init(struct discipline *discipline);
void discipline_free(struct discipline *discipline);
void discipline_configure(struct discipline *discipline, const struct termios2 *settings);
/* Whether input is handed over a line at a time. */
bool discipline_is_canonical(const struct discipline *discipline);
/* How many bytes the slave could read now. An end of file counts for none. */
size_t discipline_input_size(const struct discipline *discipline);
/*
 * Whether a line or an end of file is complete or, outside canonical mode, the minimum of bytes (at least
 * one) is queued.
 */
bool discipline_has_input(const struct discipline *discipline, size_t minimum);
/* Needs discipline_has_input(). Returns the bytes moved, 0 for an end of file, or -errno. */
ssize_t discipline_read_input(struct discipline *discipline, struct io *io);
void discipline_flush_input(struct discipline *discipline);
/* Reports TIOCPKT_ bits to a master in packet mode. */
void discipline_report(struct discipline *discipline, uint8_t status);

/* input.c */
bool discipline_accepts_input(const struct discipline *discipline);
/* Returns the bytes taken, -EAGAIN if there is no room, or another -errno. */
ssize_t discipline_write_input(struct discipline *discipline, struct io *io);
/* Processes as much of `typed` as there is room for. */
void discipline_process_typed(struct discipline *discipline);
/* Drops what is typed and not yet processed. */
void discipline_flush_typed(struct discipline *discipline);

/* output.c */
bool discipline_accepts_output(const struct discipline *discipline);
/* Returns the bytes taken, -EAGAIN if there is no room, or another -errno. */
ssize_t discipline_write_output(struct discipline *discipline, struct io *io);
/* How many bytes the master could read now. */
size_t discipline_output_size(const struct discipline *discipline);
/* Returns the bytes moved or -errno. */
ssize_t discipline_read_output(struct discipline *discipline, struct io *io);
/* Drops all output but the first `kept` bytes that the master could read. */
void discipline_drop_output(struct discipline *discipline, size_t kept);
/* The slave's flush, which cannot take back what has reached the master. */
void discipline_flush_output(struct discipline *discipline);
/* Starting does nothing while the output is `suspended`. */
void discipline_set_stopped(struct discipline *discipline, bool stopped);
/* Echoes a byte with output processing, or without. It is dropped if the master is too far behind. */
void discipline_echo(struct discipline *discipline, uint8_t byte);
void discipline_echo_plain(struct discipline *discipline, uint8_t byte);
