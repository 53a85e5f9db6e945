/* The command line. Each subcommand is a file with one of these functions. */
#pragma once

#include <getopt.h>

#include "runtime/container/container.h"

/* `argv[0]` is the subcommand. Returns the exit status, or -errno with `error` filled in. */
typedef int cli_command(const struct runtime_options *options, int argc, char **argv, struct error *error);

cli_command cli_do, cli_archive, cli_audit, cli_check, cli_features;
cli_command cli_create, cli_start, cli_state, cli_kill, cli_delete, cli_run;
cli_command cli_exec, cli_list, cli_ps, cli_pause, cli_resume, cli_update, cli_events;

cli_command cli_spec;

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

/* These write to standard output, and return 0 or -errno. The last finishes the writer first. */
int cli_print(const char *text, struct error *error);
int cli_print_buffer(const struct buffer *text, struct error *error);
int cli_print_json(struct json_writer *writer, struct error *error);
