/* A run that is refused must not leave an earlier run's results to be taken for its own. */
#pragma once

#include "runtime/container/results.h"

/*
 * Adds to `results` the places that a command line names, reading past whatever was wrong with it. `argv` is
 * the whole line, and `command` points at its subcommand.
 */
void refusal_find_results(struct results *results, char **argv, char **command);
