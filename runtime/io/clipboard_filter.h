/*
 * Keeps output that goes to a terminal from reading or setting the clipboard. Terminals do that on control
 * strings (OSC, DCS, APC, PM and SOS), each in its own dialect, and tmux and screen unwrap strings for the
 * terminal outside them. So only strings that are known to be harmless pass. Text and all other sequences,
 * such as those for colours and the cursor, are unchanged.
 *
 * The start of a sequence is held back until it can be judged, so the result does not depend on how the input
 * is split, and two filtered streams on one terminal cannot form a string between them.
 */
#pragma once

#include "base/macros.h"

#define CLIPBOARD_FILTER_MAX_HELD 24
/* Room for the output of `size` bytes of input. */
#define CLIPBOARD_FILTER_MAX_OUTPUT(size) (2 * (size) + CLIPBOARD_FILTER_MAX_HELD + 2)

/* Zeroed, it is at the start of a stream. */
struct clipboard_filter {
    enum {
        FILTER_TEXT,
        FILTER_UTF8,           /* `held` is the start of a character */
        FILTER_ESCAPE,         /* after an ESC */
        FILTER_HEADER,         /* `held` is the start of an OSC or DCS */
        FILTER_DISCARD,        /* in a string that does not pass */
        FILTER_DISCARD_ESCAPE, /* after an ESC in it */
    } state;
    uint8_t held[CLIPBOARD_FILTER_MAX_HELD];
    size_t held_size;
    /* How far the text looks like "OSC NUMBER ;" to a terminal that does not decode UTF-8. */
    enum {
        LOOKALIKE_NONE,
        LOOKALIKE_OSC,
        LOOKALIKE_NUMBER
    } lookalike;
};

/* Both return how many bytes they have put in `out`. */
size_t clipboard_filter_run(struct clipboard_filter *filter, const void *in, size_t size, void *out);
/* At the end of the stream. An unfinished sequence is dropped, since a later program could finish it. */
size_t clipboard_filter_finish(struct clipboard_filter *filter, void *out);
