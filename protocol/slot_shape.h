/* Which guest memory a call uses, so that the fast path can carry it in a slot (sentry/stub/slot.h). */
#pragma once

#include <stdint.h>

#define SLOT_WINDOWS 2

enum slot_use {
    SLOT_UNUSED,
    SLOT_VALUES, /* no memory: for a call that has none, or before a large window */
    SLOT_ABSENT, /* the call can go through the slot only if the argument is zero */
    SLOT_STRING,
    SLOT_IN,
    SLOT_OUT,
    SLOT_IN_OUT,
    SLOT_ON_STACK, /* in or out, for an argument that may be no pointer: only if it points into the stack */
};

#define SLOT_NO_COUNT 7

/* Guest memory that a call uses: `bytes`, times the argument `count`, at the argument `pointer`. */
struct slot_window {
    uint32_t use : 4, pointer : 4, count : 4, bytes : 16;
    uint32_t arguments : 4; /* how many the call has, if it is a LOOKUP of this window's path */
};

/* A call whose first window is unused never goes through the slot. Only the second can be large. */
struct slot_shape {
    struct slot_window windows[SLOT_WINDOWS];
};
