/* What the line discipline does with bytes on their way to the master. */
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>

#include "sentry/fs/tty/cells.h"

#define TAB_WIDTH 8
#define CHUNK_BYTES 1024
/* Echoes have room of their own, which a program that keeps the queue full cannot take. */
#define ECHO_LIMIT (DISCIPLINE_QUEUE_BYTES + 32 * KIB)

/* Writes what `byte` becomes to `out`, which has room for TAB_WIDTH bytes. Returns how many that is. */
static size_t process(struct discipline *discipline, uint8_t byte, uint8_t *out)
{
    tcflag_t flags = discipline->settings.c_oflag;
    size_t size = 0;
    if (byte == '\n') {
        if (flags & ONLCR)
            out[size++] = '\r';
        if (flags & (ONLCR | ONLRET))
            discipline->column = 0;
        discipline->line_column = discipline->column;
    } else if (byte == '\r') {
        if (flags & ONOCR && !discipline->column)
            return 0;
        if (flags & OCRNL)
            byte = '\n';
        if (!(flags & OCRNL) || flags & ONLRET)
            discipline->line_column = discipline->column = 0;
    } else if (byte == '\t') {
        unsigned spaces = TAB_WIDTH - discipline->column % TAB_WIDTH;
        discipline->column += spaces;
        if ((flags & TABDLY) == XTABS) {
            memset(out, ' ', spaces);
            return spaces;
        }
    } else if (byte == '\b') {
        discipline->column -= discipline->column > 0;
    } else if (!is_control(byte)) {
        if (flags & OLCUC && byte >= 'a' && byte <= 'z')
            byte -= 'a' - 'A';
        discipline->column += !is_continuation(discipline, byte);
    }
    out[size++] = byte;
    return size;
}

bool discipline_accepts_output(const struct discipline *discipline)
{
    return !discipline->stopped && discipline->output.size < DISCIPLINE_QUEUE_BYTES;
}

/* Takes at most `room` bytes, which may grow to more. */
static ssize_t write_processed(struct discipline *discipline, struct io *io, size_t room)
{
    uint8_t bytes[CHUNK_BYTES] = {0}, processed[CHUNK_BYTES * TAB_WIDTH];
    size_t size = MIN(MIN(room, io->left), sizeof(bytes));
    int err = ring_reserve(&discipline->output, size * TAB_WIDTH);
    ssize_t moved = err ? err : io_get(io, bytes, size);
    size = 0;
    for (ssize_t i = 0; i < moved; i++)
        size += process(discipline, bytes[i], processed + size);
    err = size ? ring_append(&discipline->output, processed, size) : 0;
    return err ? err : moved;
}

ssize_t discipline_write_output(struct discipline *discipline, struct io *io)
{
    ssize_t total = 0, moved = -EAGAIN;
    while (io->left && discipline_accepts_output(discipline)) {
        size_t room = DISCIPLINE_QUEUE_BYTES - discipline->output.size;
        moved = discipline->settings.c_oflag & OPOST ? write_processed(discipline, io, room)
                                                     : io_get_ring(io, &discipline->output, room);
        if (moved <= 0)
            break;
        total += moved;
        discipline->wakeups |= WAKE_OUTPUT;
    }
    return total ? total : moved;
}

static void append_echo(struct discipline *discipline, const uint8_t *bytes, size_t size)
{
    if (!size || discipline->output.size >= ECHO_LIMIT || ring_append(&discipline->output, bytes, size))
        return;
    if (discipline->stopped)
        discipline->withheld += size;
    else
        discipline->wakeups |= WAKE_OUTPUT;
}

void discipline_echo_plain(struct discipline *discipline, uint8_t byte)
{
    append_echo(discipline, &byte, 1);
}

void discipline_echo(struct discipline *discipline, uint8_t byte)
{
    uint8_t processed[TAB_WIDTH] = {byte};
    append_echo(discipline, processed,
                discipline->settings.c_oflag & OPOST ? process(discipline, byte, processed) : 1);
}

size_t discipline_output_size(const struct discipline *discipline)
{
    return discipline->output.size - discipline->withheld;
}

ssize_t discipline_read_output(struct discipline *discipline, struct io *io)
{
    ssize_t moved = io_put_ring(io, &discipline->output, 0, discipline_output_size(discipline));
    if (moved > 0) {
        ring_drop(&discipline->output, (size_t)moved);
        discipline->wakeups |= WAKE_OUTPUT_ROOM;
    }
    return moved;
}

void discipline_drop_output(struct discipline *discipline, size_t kept)
{
    discipline->output.size = MIN(kept, discipline_output_size(discipline));
    discipline->withheld = 0;
    discipline->wakeups |= WAKE_OUTPUT_ROOM;
}

void discipline_flush_output(struct discipline *discipline)
{
    /* On Linux this much has already moved into the master's own queue. */
    discipline_drop_output(discipline, DISCIPLINE_CELLS - 1);
    discipline_report(discipline, TIOCPKT_FLUSHWRITE);
}

void discipline_set_stopped(struct discipline *discipline, bool stopped)
{
    if (stopped == discipline->stopped || (!stopped && discipline->suspended))
        return;
    discipline->stopped = stopped;
    discipline_report(discipline, stopped ? TIOCPKT_STOP : TIOCPKT_START);
    if (!stopped) {
        discipline->withheld = 0;
        discipline->wakeups |= WAKE_OUTPUT | WAKE_OUTPUT_ROOM;
    }
}
