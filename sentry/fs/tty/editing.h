/* Editing the current line of canonical input, and showing what is typed. */
#pragma once

#include "sentry/fs/tty/discipline.h"

enum erasure {
    ERASE_CHARACTER,
    ERASE_WORD,
    ERASE_LINE,
};

/* Echoes a byte, a control character as "^X" under ECHOCTL. All of these do nothing without ECHO. */
void editing_show(struct discipline *discipline, uint8_t byte);
/* The same for a byte that is about to join the line. */
void editing_show_addition(struct discipline *discipline, uint8_t byte);
/* Ends a run of erased characters that ECHOPRT has shown. */
void editing_finish_erasing(struct discipline *discipline);

void editing_erase(struct discipline *discipline, enum erasure erasure);
void editing_reprint(struct discipline *discipline);
/* Makes the next byte literal (VLNEXT). */
void editing_quote_next(struct discipline *discipline);
