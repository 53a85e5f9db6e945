/* The command line. Each subcommand is a file with one of these functions. */
#pragma once

#include "base/options.h"
#include "runtime/container/container.h"

/* `argv[0]` is the subcommand. Returns the exit status, or -errno with `error` filled in. */
typedef int cli_command(const struct runtime_options *options, int argc, char **argv, struct error *error);

cli_command cli_do, cli_up, cli_down, cli_archive, cli_audit, cli_check, cli_features;
cli_command cli_create, cli_start, cli_state, cli_kill, cli_delete, cli_run;
cli_command cli_exec, cli_list, cli_ps, cli_pause, cli_resume, cli_update, cli_network, cli_events;

cli_command cli_cp, cli_changes, cli_snapshot, cli_rollback;

cli_command cli_spec;

/* Executes the program csbx-COMMAND, and passes on the global flags: the words from `cli_flag_words` to
 * `argv`. */
cli_command cli_server;
extern char **cli_flag_words;

/* Finishes the writer, and writes its text to standard output. Returns 0 or -errno. */
int cli_print_json(struct json_writer *writer, struct error *error);
