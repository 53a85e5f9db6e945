/* Parses a command line from a table of flags, and prints a command's output. */
#pragma once

#include <getopt.h>

#include "base/buffer.h"
#include "base/error.h"

/*
 * With `given` alone it is a switch, with `value` alone it takes a value, and with both the value is
 * optional. A `list` collects the `char *` of every use.
 */
struct cli_flag {
    const char *name;
    char letter;
    bool *given;
    const char **value;
    struct buffer *list;
};

struct cli_syntax {
    const char *help;
    const struct cli_flag *flags; /* NULL, or ended by one without a name */
    int minimum, maximum;         /* operands */
    bool flags_first;             /* whatever follows the first operand is an operand */
};

#define CLI_HELPED 1

/* Leaves the operands from `argv[optind]` on. Returns 0, CLI_HELPED after --help, or -errno. */
int cli_parse(int argc, char **argv, const struct cli_syntax *syntax, struct error *error);

/* The position of `word` in `choices`, which end with NULL, or -errno. No `word` means the first. */
int cli_choice(const char *flag, const char *word, const char *const *choices, struct error *error);
/* A decimal number, or -errno. No `word` means 0. */
int64_t cli_number(const char *flag, const char *word, uint32_t maximum, struct error *error);

/* These write to standard output, and return 0 or -errno. */
int cli_print(const char *text, struct error *error);
int cli_print_buffer(const struct buffer *text, struct error *error);
