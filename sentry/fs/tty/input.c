/* What the line discipline does with each byte that is typed. */
#include <errno.h>
#include <signal.h>

#include "sentry/fs/tty/cells.h"
#include "sentry/fs/tty/editing.h"

static void add_cell(struct discipline *discipline, uint16_t cell)
{
    /* A line that has outgrown the queue keeps losing its last byte, so that it can still be ended. */
    if (cell_count(discipline) == DISCIPLINE_CELLS)
        discipline->end--;
    discipline->cells[discipline->end++ % DISCIPLINE_CELLS] = cell;
    if (cell & CELL_ENDS_LINE)
        discipline->line_start = discipline->end;
    if (cell & CELL_ENDS_LINE || !discipline_is_canonical(discipline))
        discipline->wakeups |= WAKE_INPUT;
}

/* Under PARMRK the byte 0xff is doubled, to tell it from the mark of an error. */
static void add_byte(struct discipline *discipline, uint8_t byte, uint16_t mark)
{
    if (byte == 0xff && has_input_flag(discipline, PARMRK))
        add_cell(discipline, byte);
    add_cell(discipline, byte | mark);
}

static void add_ordinary(struct discipline *discipline, uint8_t byte)
{
    editing_finish_erasing(discipline);
    editing_show_addition(discipline, byte);
    add_byte(discipline, byte, 0);
}

static void add_newline(struct discipline *discipline)
{
    bool canonical = has_local_flag(discipline, ICANON);
    if (has_local_flag(discipline, canonical ? ECHO | ECHONL : ECHO))
        discipline_echo(discipline, '\n');
    add_cell(discipline, canonical ? '\n' | CELL_ENDS_LINE : '\n');
}

/* The next three functions return whether they consumed the byte. */
static bool handle_flow_control(struct discipline *discipline, uint8_t byte, bool has_had_effect)
{
    bool starts = is_key(discipline, byte, VSTART);
    if (!has_input_flag(discipline, IXON) || !(starts || is_key(discipline, byte, VSTOP)))
        return false;
    if (!has_had_effect)
        discipline_set_stopped(discipline, !starts);
    return true;
}

static bool handle_signal(struct discipline *discipline, uint8_t byte)
{
    int signal = is_key(discipline, byte, VINTR)   ? SIGINT
                 : is_key(discipline, byte, VQUIT) ? SIGQUIT
                 : is_key(discipline, byte, VSUSP) ? SIGTSTP
                                                   : 0;
    if (!signal || !has_local_flag(discipline, ISIG))
        return false;
    discipline->signals |= UINT64_C(1) << signal;
    if (!has_local_flag(discipline, NOFLSH)) {
        discipline_flush_output(discipline);
        cells_clear(discipline);
    }
    if (has_input_flag(discipline, IXON))
        discipline_set_stopped(discipline, false);
    editing_show(discipline, byte);
    return true;
}

static bool handle_editing(struct discipline *discipline, uint8_t byte)
{
    bool extended = has_local_flag(discipline, IEXTEN);
    if (is_key(discipline, byte, VERASE)) {
        editing_erase(discipline, ERASE_CHARACTER);
    } else if (extended && is_key(discipline, byte, VWERASE)) {
        editing_erase(discipline, ERASE_WORD);
    } else if (is_key(discipline, byte, VKILL)) {
        editing_erase(discipline, ERASE_LINE);
    } else if (extended && is_key(discipline, byte, VLNEXT)) {
        editing_quote_next(discipline);
    } else if (extended && is_key(discipline, byte, VREPRINT) && has_local_flag(discipline, ECHO)) {
        editing_reprint(discipline);
    } else if (byte == '\n') {
        add_newline(discipline);
    } else if (is_key(discipline, byte, VEOF)) {
        add_cell(discipline, CELL_END_OF_FILE);
    } else if (is_key(discipline, byte, VEOL) || (extended && is_key(discipline, byte, VEOL2))) {
        editing_show_addition(discipline, byte);
        add_byte(discipline, byte, CELL_ENDS_LINE);
    } else {
        return false;
    }
    return true;
}

static void handle_text(struct discipline *discipline, uint8_t typed)
{
    uint8_t byte = typed;
    if (typed == '\r' && has_input_flag(discipline, IGNCR))
        return;
    if (typed == '\r' && has_input_flag(discipline, ICRNL))
        byte = '\n';
    else if (typed == '\n' && has_input_flag(discipline, INLCR))
        byte = '\r';

    if (has_local_flag(discipline, ICANON) && handle_editing(discipline, byte))
        return;
    /* Outside canonical mode a newline that is typed as such is echoed like any control character. */
    if (byte == '\n' && typed == '\r')
        add_newline(discipline);
    else
        add_ordinary(discipline, byte);
}

static void receive(struct discipline *discipline, uint8_t byte, bool scanned)
{
    if (has_input_flag(discipline, ISTRIP))
        byte &= 0x7f;
    if (has_input_flag(discipline, IUCLC) && has_local_flag(discipline, IEXTEN) && byte >= 'A' && byte <= 'Z')
        byte += 'a' - 'A';
    if (has_local_flag(discipline, EXTPROC)) {
        add_cell(discipline, byte);
        return;
    }

    bool literal = discipline->literal_next;
    discipline->literal_next = false;
    if (!literal && (handle_flow_control(discipline, byte, scanned) || handle_signal(discipline, byte)))
        return;
    if (has_input_flag(discipline, IXON) && has_input_flag(discipline, IXANY))
        discipline_set_stopped(discipline, false);
    if (literal)
        add_ordinary(discipline, byte);
    else
        handle_text(discipline, byte);
}

static bool has_room(const struct discipline *discipline)
{
    size_t max_added = has_input_flag(discipline, PARMRK) ? 2 : 1;
    return cell_count(discipline) + max_added < DISCIPLINE_CELLS ||
           (discipline_is_canonical(discipline) && discipline->line_start == discipline->first);
}

void discipline_process_typed(struct discipline *discipline)
{
    struct ring *typed = &discipline->typed;
    uint8_t byte;
    while (has_room(discipline) && ring_peek(typed, 0, &byte, 1)) {
        bool scanned = discipline->typed_scanned > 0;
        discipline->typed_scanned -= scanned;
        if (!discipline_accepts_input(discipline))
            discipline->wakeups |= WAKE_INPUT_ROOM;
        ring_drop(typed, 1);
        receive(discipline, byte, scanned);
    }
    /* A reader that is stuck in a write must not keep the start character waiting behind unread input. */
    for (; ring_peek(typed, discipline->typed_scanned, &byte, 1); discipline->typed_scanned++)
        handle_flow_control(discipline, byte, false);
}

bool discipline_accepts_input(const struct discipline *discipline)
{
    return discipline->typed.size < DISCIPLINE_QUEUE_BYTES;
}

ssize_t discipline_write_input(struct discipline *discipline, struct io *io)
{
    if (!discipline_accepts_input(discipline))
        return -EAGAIN;
    ssize_t moved = io_get_ring(io, &discipline->typed, DISCIPLINE_QUEUE_BYTES - discipline->typed.size);
    discipline_process_typed(discipline);
    return moved;
}

void discipline_flush_typed(struct discipline *discipline)
{
    ring_drop(&discipline->typed, discipline->typed.size);
    discipline->typed_scanned = 0;
    discipline->wakeups |= WAKE_INPUT_ROOM;
}
