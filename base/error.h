/*
 * Errors meant for a person. The function that knows what it was doing to what fills a `struct error` and
 * returns -errno; callers pass that up, and the command line prints it as one line.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

/* A part of an error's text, so that no caller has to parse the text. Zeroed, there is no such part. */
struct error_span {
    uint16_t start, size;
};

/* This is part of `struct control_reply` (protocol/control.h), whose layout must survive upgrades. */
struct error {
    int code;   /* an errno */
    int status; /* the exit status it calls for, or 0 for the general one */
    char text[1016];
    struct error_span field;       /* the "config.json: FIELD: " that starts the text */
    struct error_span interpreter; /* the path of the missing interpreter that made an exec fail */
};

/* Records a message as it stands. Returns -code. */
int error_set(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Records a message followed by ": " and the description of `code`. Returns -code. */
int error_system(struct error *error, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "context: " before the recorded message. Returns -error->code. */
int error_prefix(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/*
 * The same three for an error in a field of config.json. They start the message with "config.json: FIELD: ".
 * The `format` of error_field_system() may be NULL, if the errno says enough.
 */
int error_field_set(struct error *error, int code, const char *field, const char *format, ...)
    PRINTF_LIKE(4, 5);
int error_field_system(struct error *error, int code, const char *field, const char *format, ...)
    PRINTF_LIKE(4, 5);
int error_field_prefix(struct error *error, const char *field);

/* Formats a `field` such as "mounts[3].source". The result lasts until the end of the enclosing block. */
#define ERROR_FIELD(...) error_format_field((char[ERROR_FIELD_BYTES]){0}, __VA_ARGS__)
#define ERROR_FIELD_BYTES 128
const char *error_format_field(char out[ERROR_FIELD_BYTES], const char *format, ...) PRINTF_LIKE(2, 3);

/* Takes the "config.json: FIELD: " off the message. Returns false if there is none. */
bool error_drop_field(struct error *error);

/* For an error from another process: terminates its text, and clears each span that lies outside the text. */
void error_validate(struct error *error);
