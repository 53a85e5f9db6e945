/* The queue of processed input and the classes of characters, shared by the parts of the line discipline. */
#pragma once

#include "sentry/fs/tty/discipline.h"

/* A cell is a byte, with this bit if it ends a line. An end of file is such a cell with no byte. */
#define CELL_ENDS_LINE 0x100
#define CELL_END_OF_FILE CELL_ENDS_LINE

static inline uint16_t cell_at(const struct discipline *discipline, size_t position)
{
    return discipline->cells[position % DISCIPLINE_CELLS];
}

static inline size_t cell_count(const struct discipline *discipline)
{
    return discipline->end - discipline->first;
}

static inline bool has_local_flag(const struct discipline *discipline, tcflag_t flag)
{
    return discipline->settings.c_lflag & flag;
}

static inline bool has_input_flag(const struct discipline *discipline, tcflag_t flag)
{
    return discipline->settings.c_iflag & flag;
}

/* Whether the byte is the control character `c_cc[index]`. Zero there disables it. */
static inline bool is_key(const struct discipline *discipline, uint8_t byte, int index)
{
    return byte && byte == discipline->settings.c_cc[index];
}

static inline bool is_control(uint8_t byte)
{
    return byte < ' ' || byte == 0x7f;
}

static inline bool is_continuation(const struct discipline *discipline, uint8_t byte)
{
    return has_input_flag(discipline, IUTF8) && (byte & 0xc0) == 0x80;
}

/* Empties the queue. */
void cells_clear(struct discipline *discipline);
