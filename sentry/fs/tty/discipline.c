/* The line discipline's settings, and reading its input. */
#include "sentry/fs/tty/discipline.h"

#include <sys/ioctl.h>

#include "sentry/fs/tty/cells.h"

#define CONTROL(letter) ((letter)&0x1f)

void discipline_init(struct discipline *discipline)
{
    discipline->settings = (struct termios2){
        .c_iflag = ICRNL | IXON,
        .c_oflag = OPOST | ONLCR,
        .c_cflag = B38400 | CS8 | CREAD,
        .c_lflag = ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
        .c_cc = {[VINTR] = CONTROL('C'),
                 [VQUIT] = CONTROL('\\'),
                 [VERASE] = 0x7f,
                 [VKILL] = CONTROL('U'),
                 [VEOF] = CONTROL('D'),
                 [VMIN] = 1,
                 [VSTART] = CONTROL('Q'),
                 [VSTOP] = CONTROL('S'),
                 [VSUSP] = CONTROL('Z'),
                 [VREPRINT] = CONTROL('R'),
                 [VDISCARD] = CONTROL('O'),
                 [VWERASE] = CONTROL('W'),
                 [VLNEXT] = CONTROL('V')},
        .c_ispeed = 38400,
        .c_ospeed = 38400,
    };
}

void discipline_free(struct discipline *discipline)
{
    ring_free(&discipline->typed);
    ring_free(&discipline->output);
}

void discipline_report(struct discipline *discipline, uint8_t status)
{
    static const uint8_t opposites[] = {TIOCPKT_STOP | TIOCPKT_START, TIOCPKT_DOSTOP | TIOCPKT_NOSTOP};
    if (!discipline->packet_mode)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(opposites); i++)
        if (status & opposites[i])
            discipline->packet_status &= ~opposites[i];
    discipline->packet_status |= status;
    discipline->wakeups |= WAKE_OUTPUT;
}

bool discipline_is_canonical(const struct discipline *discipline)
{
    return has_local_flag(discipline, ICANON) && !has_local_flag(discipline, EXTPROC);
}

/* A change of mode forgets where lines ended. In canonical mode all that is queued then counts as one. */
static void regroup_input(struct discipline *discipline)
{
    for (size_t position = discipline->first; position != discipline->end; position++)
        discipline->cells[position % DISCIPLINE_CELLS] &= ~CELL_ENDS_LINE;
    discipline->line_start = discipline->first;
    if (discipline_is_canonical(discipline) && cell_count(discipline)) {
        discipline->cells[(discipline->end - 1) % DISCIPLINE_CELLS] |= CELL_ENDS_LINE;
        discipline->line_start = discipline->end;
    }
    discipline->literal_next = discipline->erasing = false;
}

static bool has_usual_flow_control(const struct termios2 *settings)
{
    return settings->c_iflag & IXON && settings->c_cc[VSTOP] == CONTROL('S') &&
           settings->c_cc[VSTART] == CONTROL('Q');
}

void discipline_configure(struct discipline *discipline, const struct termios2 *settings)
{
    struct termios2 old = discipline->settings;
    discipline->settings = *settings;
    discipline->settings.c_cflag = (settings->c_cflag & ~(CSIZE | PARENB)) | CS8 | CREAD;

    if (has_usual_flow_control(&old) != has_usual_flow_control(settings))
        discipline_report(discipline, has_usual_flow_control(settings) ? TIOCPKT_DOSTOP : TIOCPKT_NOSTOP);
    if ((old.c_lflag | settings->c_lflag) & EXTPROC)
        discipline_report(discipline, TIOCPKT_IOCTL);
    if ((old.c_lflag ^ settings->c_lflag) & (ICANON | EXTPROC))
        regroup_input(discipline);
    if (old.c_iflag & ~settings->c_iflag & IXON)
        discipline_set_stopped(discipline, false);
    discipline->wakeups |= WAKE_INPUT;
    discipline_process_typed(discipline);
}

size_t discipline_input_size(const struct discipline *discipline)
{
    if (!discipline_is_canonical(discipline))
        return cell_count(discipline);
    size_t size = 0;
    for (size_t position = discipline->first; position != discipline->line_start; position++)
        size += cell_at(discipline, position) != CELL_END_OF_FILE;
    return size;
}

bool discipline_has_input(const struct discipline *discipline, size_t minimum)
{
    if (discipline_is_canonical(discipline))
        return discipline->line_start != discipline->first;
    return cell_count(discipline) >= MAX(minimum, 1);
}

ssize_t discipline_read_input(struct discipline *discipline, struct io *io)
{
    uint8_t bytes[DISCIPLINE_CELLS];
    size_t size = 0;
    uint16_t last = 0;
    while (size < cell_count(discipline) && !(last & CELL_ENDS_LINE)) {
        last = cell_at(discipline, discipline->first + size);
        if (last != CELL_END_OF_FILE)
            bytes[size++] = (uint8_t)last;
    }
    /* Whoever edits the lines elsewhere passes an end of file on as that character alone. */
    bool external_end = has_local_flag(discipline, EXTPROC) && has_local_flag(discipline, ICANON) &&
                        size == 1 && is_key(discipline, bytes[0], VEOF);
    if (external_end)
        size = 0;

    ssize_t moved = io_put(io, bytes, size);
    if (moved < 0)
        return moved;
    discipline->first += (size_t)moved;
    if ((size_t)moved == size && (last == CELL_END_OF_FILE || external_end))
        discipline->first++;
    if (!discipline_is_canonical(discipline))
        discipline->line_start = discipline->first;
    discipline_process_typed(discipline);
    return moved;
}

void cells_clear(struct discipline *discipline)
{
    discipline->first = discipline->line_start = discipline->end;
    discipline->literal_next = discipline->erasing = false;
    discipline_report(discipline, TIOCPKT_FLUSHREAD);
}

void discipline_flush_input(struct discipline *discipline)
{
    discipline_flush_typed(discipline);
    cells_clear(discipline);
}
