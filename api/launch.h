/*
 * How a server is started, and with what it starts sandboxes. `csbx [FLAG...] NAME [OPTION...]` executes
 *
 *     csbx-NAME PROGRAM ROOT COUNT FLAG... OPTION...
 *
 * where PROGRAM is the path of csbx, ROOT the state root and COUNT the number of the global flags' words. The
 * options that the server does not know are those of `csbx up`, and it passes them on as they are.
 */
#pragma once

#include "base/options.h"
#include "runtime/sandbox/sandbox.h"

struct launch {
    struct sandbox_place place;
    const char *program;
    struct buffer flags, options; /* of `const char *`, with no final NULL */
};

/*
 * Stores the server's `own` options, each of which has either `given` or `value`, and opens the log as the
 * global flags say. Returns 0, CLI_HELPED after printing `help`, or -errno. Either way the caller frees
 * `out`.
 */
int launch_parse(int argc, char **argv, const struct cli_flag *own, const char *help, struct launch *out,
                 struct error *error);
void launch_free(struct launch *launch);

/*
 * sandbox_spawn() with the program, the flags and the options of `launch`. The options in `request` follow
 * those, and so replace their single values. Threads may call it at once.
 */
int launch_spawn(const struct launch *launch, const char *name, const struct sandbox_spawn_request *request,
                 struct error *error);

/* The last value of the option of `csbx up` with this `name`, which has no dashes; or NULL. */
const char *launch_option(const struct launch *launch, const char *name);
/* The same for a global flag. */
const char *launch_flag(const struct launch *launch, const char *name);
