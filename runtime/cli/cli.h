/* The command line. Each subcommand is a file with one of these functions. */
#pragma once

#include <getopt.h>

#include "runtime/container.h"

/* `argv[0]` is the subcommand. Returns the exit status, or -errno with `error` filled in. */
typedef int cli_command(const struct runtime_options *options, int argc, char **argv, struct error *error);

cli_command cli_run, cli_spec;

/*
 * getopt_long, with errors that name the flag. Returns the option's value, -1 after the last, or '?' with
 * `error` filled in. `letters` starts with "+:" to stop at the first operand, and otherwise with ":".
 */
int cli_next_option(int argc, char **argv, const char *letters, const struct option *options,
                    struct error *error);

/* Prints help and returns the exit status. */
int cli_print(const char *text);
