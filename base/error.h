/*
 * Errors meant for a person. The function that knows what it was doing to what fills a `struct error` and
 * returns -errno; callers pass that up, and the command line prints it as one line.
 */
#pragma once

#include "base/macros.h"

struct error {
    int code;   /* an errno */
    int status; /* the exit status it calls for, or 0 for the general one */
    char text[1024];
};

/* Records a message as it stands. Returns -code. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Records a message followed by ": " and the description of `code`. Returns -code. */
int error_system(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "context: " before the recorded message. Returns -error->code. */
int error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
