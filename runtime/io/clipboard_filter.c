#include "runtime/io/clipboard_filter.h"

#include <string.h>

#include "base/utf8.h"

#define BEL 0x07
#define CAN 0x18
#define SUB 0x1a
#define ESC 0x1b
#define DEL 0x7f
#define C1_OSC 0x9d
#define C1_ST 0x9c
/* A C1 control is the one-byte form of ESC followed by the byte that is this much lower. */
#define C1_OFFSET 0x40

/* Titles, links, the palette, the default colours, and the marks around a shell's prompt. */
static const char *const harmless_osc[] = {"0",  "1",   "2",   "4",   "8",   "10",  "11",  "12", "17",
                                           "19", "104", "110", "111", "112", "117", "119", "133"};

/* One call's filter and its position in the output. */
struct pass {
    struct clipboard_filter *filter;
    uint8_t *out;
};

static void take(struct pass *pass, uint8_t byte);

static void emit(struct pass *pass, const void *bytes, size_t size)
{
    pass->out = mempcpy(pass->out, bytes, size);
}

static void emit_terminator(struct pass *pass)
{
    emit(pass, "\033\\", 2);
}

/* Whether ESC and `byte` start a control string. */
static bool starts_string(uint32_t byte)
{
    return byte == ']' || byte == 'P' || byte == '_' || byte == '^' || byte == 'X';
}

static bool is_digit(uint8_t byte)
{
    return byte >= '0' && byte <= '9';
}

/*
 * Characters such as U+00DD end in the byte that is OSC on an 8-bit terminal. If a number and a semicolon
 * follow, a terminator goes before the semicolon: it empties that string, and is invisible elsewhere.
 */
static void emit_ascii(struct pass *pass, uint8_t byte)
{
    struct clipboard_filter *filter = pass->filter;
    if (filter->lookalike == LOOKALIKE_NUMBER && byte == ';')
        emit_terminator(pass);
    if (filter->lookalike && is_digit(byte))
        filter->lookalike = LOOKALIKE_NUMBER;
    else if (byte >= ' ' && byte != DEL)
        filter->lookalike = LOOKALIKE_NONE;
    *pass->out++ = byte;
}

/* `bytes` are a UTF-8 character, or one byte that is part of none. No string in 8-bit form passes. */
static void take_character(struct pass *pass, const uint8_t *bytes, size_t size, uint32_t code)
{
    struct clipboard_filter *filter = pass->filter;
    filter->state = starts_string(code - C1_OFFSET) ? FILTER_DISCARD : FILTER_TEXT;
    if (filter->state == FILTER_DISCARD)
        return;
    emit(pass, bytes, size);
    if (memchr(bytes, C1_OSC, size))
        filter->lookalike = LOOKALIKE_OSC;
}

static void take_text(struct pass *pass, uint8_t byte)
{
    struct clipboard_filter *filter = pass->filter;
    if (byte == ESC) {
        filter->state = FILTER_ESCAPE;
    } else if (byte < 0x80) {
        emit_ascii(pass, byte);
    } else if (byte >= 0xc2 && byte <= 0xf4) {
        filter->state = FILTER_UTF8;
        filter->held[0] = byte;
        filter->held_size = 1;
    } else {
        take_character(pass, &byte, 1, byte);
    }
}

/* The held bytes are no character, so each stands for itself. */
static void release_invalid(struct pass *pass)
{
    struct clipboard_filter *filter = pass->filter;
    filter->state = FILTER_TEXT;
    emit(pass, filter->held, 1);
    /* These are continuation bytes, which are never held again. */
    for (size_t i = 1; i < filter->held_size; i++)
        take(pass, filter->held[i]);
}

static void take_utf8(struct pass *pass, uint8_t byte)
{
    struct clipboard_filter *filter = pass->filter;
    if ((byte & 0xc0) != 0x80) {
        release_invalid(pass);
        take(pass, byte);
        return;
    }
    filter->held[filter->held_size++] = byte;
    size_t length = filter->held[0] >= 0xf0 ? 4 : filter->held[0] >= 0xe0 ? 3 : 2;
    uint32_t code;
    if (filter->held_size == length && utf8_decode(filter->held, length, &code))
        take_character(pass, filter->held, length, code);
    else if (filter->held_size == length)
        release_invalid(pass);
}

/* Terminals act on a control character after ESC and go on with the sequence, so it is sent ahead. */
static void take_escape(struct pass *pass, uint8_t byte)
{
    struct clipboard_filter *filter = pass->filter;
    if (byte == ESC || byte == DEL)
        return;
    if (byte == CAN || byte == SUB || byte >= 0x80) {
        filter->state = FILTER_TEXT;
        take_text(pass, byte);
    } else if (byte < ' ') {
        emit(pass, &byte, 1);
    } else if (starts_string(byte)) {
        filter->state = byte == ']' || byte == 'P' ? FILTER_HEADER : FILTER_DISCARD;
        memcpy(filter->held, (uint8_t[]){ESC, byte}, 2);
        filter->held_size = 2;
    } else {
        filter->state = FILTER_TEXT;
        emit(pass, (uint8_t[]){ESC, byte}, 2);
    }
}

static bool is_harmless_osc(const uint8_t *number, size_t size)
{
    for (size_t i = 0; i < ARRAY_SIZE(harmless_osc); i++)
        if (strlen(harmless_osc[i]) == size && !memcmp(harmless_osc[i], number, size))
            return true;
    return false;
}

/*
 * The body of a string that passes is filtered as text is. The DCS strings that pass are those whose final
 * byte is 'q': sixel images, and the queries DECRQSS and XTGETTCAP.
 */
static void take_header(struct pass *pass, uint8_t byte)
{
    struct clipboard_filter *filter = pass->filter;
    bool is_osc = filter->held[1] == ']';
    bool goes_on = is_digit(byte) || (!is_osc && (byte == ';' || byte == '$' || byte == '+'));
    if (goes_on && filter->held_size < sizeof(filter->held)) {
        filter->held[filter->held_size++] = byte;
        return;
    }
    bool passes = is_osc ? (byte == ';' || byte == BEL || byte == ESC) &&
                               is_harmless_osc(filter->held + 2, filter->held_size - 2)
                         : byte == 'q';
    if (passes)
        emit(pass, filter->held, filter->held_size);
    /* An ESC may yet be dropped, and the next digits would then lengthen the number. */
    if (passes && byte == ESC)
        emit_terminator(pass);
    filter->state = passes && byte != ESC ? FILTER_TEXT : FILTER_DISCARD;
    take(pass, byte);
}

/* A newline ends the string too, so that stray bytes in a binary file hide no more than a line. */
static void take_discarded(struct pass *pass, uint8_t byte)
{
    if (byte == ESC)
        pass->filter->state = FILTER_DISCARD_ESCAPE;
    else if (byte == BEL || byte == CAN || byte == SUB || byte == C1_ST || byte == '\n')
        pass->filter->state = FILTER_TEXT;
    if (byte == '\n')
        emit(pass, &byte, 1);
}

static void take_discarded_escape(struct pass *pass, uint8_t byte)
{
    pass->filter->state = byte == '\\' ? FILTER_TEXT : FILTER_ESCAPE;
    if (byte != '\\')
        take_escape(pass, byte);
}

static void take(struct pass *pass, uint8_t byte)
{
    static void (*const takers[])(struct pass *, uint8_t) = {
        [FILTER_TEXT] = take_text,         [FILTER_UTF8] = take_utf8,
        [FILTER_ESCAPE] = take_escape,     [FILTER_HEADER] = take_header,
        [FILTER_DISCARD] = take_discarded, [FILTER_DISCARD_ESCAPE] = take_discarded_escape,
    };
    takers[pass->filter->state](pass, byte);
}

size_t clipboard_filter_run(struct clipboard_filter *filter, const void *in, size_t size, void *out)
{
    struct pass pass = {filter, out};
    for (size_t i = 0; i < size; i++)
        take(&pass, ((const uint8_t *)in)[i]);
    return (size_t)(pass.out - (uint8_t *)out);
}

size_t clipboard_filter_finish(struct clipboard_filter *filter, void *out)
{
    struct pass pass = {filter, out};
    if (filter->state == FILTER_UTF8)
        release_invalid(&pass);
    *filter = (struct clipboard_filter){0};
    return (size_t)(pass.out - (uint8_t *)out);
}
