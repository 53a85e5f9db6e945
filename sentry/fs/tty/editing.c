#include "sentry/fs/tty/editing.h"

#include "sentry/fs/tty/cells.h"

void editing_show(struct discipline *discipline, uint8_t byte)
{
    if (!has_local_flag(discipline, ECHO))
        return;
    if (has_local_flag(discipline, ECHOCTL) && is_control(byte) && byte != '\t') {
        discipline_echo_plain(discipline, '^');
        discipline_echo_plain(discipline, byte ^ 0x40);
        discipline->column += 2;
    } else {
        discipline_echo(discipline, byte);
    }
}

void editing_show_addition(struct discipline *discipline, uint8_t byte)
{
    if (has_local_flag(discipline, ECHO) && discipline->line_start == discipline->end)
        discipline->line_column = discipline->column;
    editing_show(discipline, byte);
}

void editing_finish_erasing(struct discipline *discipline)
{
    if (discipline->erasing && has_local_flag(discipline, ECHO)) {
        discipline_echo(discipline, '/');
        discipline->erasing = false;
    }
}

/* How many columns the echo of a byte other than a tab takes. */
static unsigned width_of(const struct discipline *discipline, uint8_t byte)
{
    if (is_control(byte))
        return has_local_flag(discipline, ECHOCTL) ? 2 : 0;
    return is_continuation(discipline, byte) ? 0 : 1;
}

/* Moves back over a tab, which started where the line now ends. */
static void rub_out_tab(struct discipline *discipline)
{
    unsigned column = 0;
    size_t position = discipline->end;
    for (; position != discipline->line_start && cell_at(discipline, position - 1) != '\t'; position--)
        column += width_of(discipline, (uint8_t)cell_at(discipline, position - 1));
    if (position == discipline->line_start)
        column += discipline->line_column;
    for (unsigned left = 8 - column % 8; left; left--) {
        discipline_echo_plain(discipline, '\b');
        discipline->column -= discipline->column > 0;
    }
}

/* The character of `size` bytes that has just been taken off the line is still in the cells after it. */
static void show_erased(struct discipline *discipline, enum erasure erasure, size_t size)
{
    uint8_t byte = (uint8_t)cell_at(discipline, discipline->end);
    if (has_local_flag(discipline, ECHOPRT)) {
        if (!discipline->erasing)
            discipline_echo(discipline, '\\');
        discipline->erasing = true;
        for (size_t i = 0; i < size; i++)
            editing_show(discipline, (uint8_t)cell_at(discipline, discipline->end + i));
    } else if (erasure == ERASE_CHARACTER && !has_local_flag(discipline, ECHOE)) {
        editing_show(discipline, discipline->settings.c_cc[VERASE]);
    } else if (byte == '\t') {
        rub_out_tab(discipline);
    } else {
        for (unsigned left = width_of(discipline, byte); left; left--)
            for (const char *rub = "\b \b"; *rub; rub++)
                discipline_echo(discipline, (uint8_t)*rub);
    }
}

/* The bytes in the line's last character, or 0 if it has no whole one. */
static size_t last_character_size(const struct discipline *discipline)
{
    for (size_t size = 1; size <= discipline->end - discipline->line_start; size++)
        if (!is_continuation(discipline, (uint8_t)cell_at(discipline, discipline->end - size)))
            return size;
    return 0;
}

/* Linux counts the letters of Latin-1, which takes in the first bytes of UTF-8. */
static bool is_word_character(uint16_t byte)
{
    return byte == '_' || (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ||
           (byte >= 0xc0 && (byte | 0x20) != 0xf7);
}

/* For settings under which a line is not rubbed out a character at a time. */
static void abandon_line(struct discipline *discipline)
{
    discipline->end = discipline->line_start;
    editing_finish_erasing(discipline);
    editing_show(discipline, discipline->settings.c_cc[VKILL]);
    if (has_local_flag(discipline, ECHO) && has_local_flag(discipline, ECHOK))
        discipline_echo(discipline, '\n');
}

void editing_erase(struct discipline *discipline, enum erasure erasure)
{
    const tcflag_t rubs_out_lines = ECHO | ECHOE | ECHOK | ECHOKE;
    if (discipline->end == discipline->line_start)
        return;
    if (erasure == ERASE_LINE && (discipline->settings.c_lflag & rubs_out_lines) != rubs_out_lines) {
        abandon_line(discipline);
        return;
    }
    bool in_word = false;
    for (size_t size; (size = last_character_size(discipline));) {
        bool of_word = is_word_character(cell_at(discipline, discipline->end - size));
        if (erasure == ERASE_WORD && in_word && !of_word)
            break;
        in_word = of_word;
        discipline->end -= size;
        if (has_local_flag(discipline, ECHO))
            show_erased(discipline, erasure, size);
        if (erasure == ERASE_CHARACTER)
            break;
    }
    if (discipline->end == discipline->line_start)
        editing_finish_erasing(discipline);
}

void editing_reprint(struct discipline *discipline)
{
    editing_finish_erasing(discipline);
    editing_show(discipline, discipline->settings.c_cc[VREPRINT]);
    discipline_echo(discipline, '\n');
    for (size_t position = discipline->line_start; position != discipline->end; position++)
        editing_show(discipline, (uint8_t)cell_at(discipline, position));
}

void editing_quote_next(struct discipline *discipline)
{
    discipline->literal_next = true;
    editing_finish_erasing(discipline);
    if (has_local_flag(discipline, ECHO) && has_local_flag(discipline, ECHOCTL)) {
        discipline_echo(discipline, '^');
        discipline_echo(discipline, '\b');
    }
}
