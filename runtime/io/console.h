/*
 * `process.terminal`, outside the sandbox: a host pty, whose slave goes to the sentry and whose master is
 * copied from standard input and to `output`, or else handed to an engine. The sentry never holds the
 * user's own terminal.
 */
#pragma once

#include "oci/config.h"

struct console {
    int master;
    int slave;                   /* raw and non-blocking; fd_close() it once the sandbox has its copy */
    int output;                  /* where an attached console's output goes; the console closes it */
    struct console_relay *relay; /* NULL until it is attached */
};

#define CONSOLE_INIT ((struct console){.master = -1, .slave = -1, .output = -1})

/* Whether a job or a step should get a terminal without being asked. */
bool console_is_interactive(void);

/* Makes the pty, with consoleSize or, `for_user`, the size of the user's terminal. Returns 0 or -errno. */
int console_open(struct console *console, const struct oci_process *process, bool for_user,
                 struct error *error);

/* Sends the master to whoever listens on the Unix socket at `path`, and closes it. Returns 0 or -errno. */
int console_hand_over(struct console *console, const char *path, struct error *error);

/*
 * Puts the user's terminal, if standard input is one, in raw mode, and copies both ways as base/loop turns.
 * Forks a watcher that restores the terminal should this process be killed; console_close() reaps it. Call
 * after loop_init() and after the sandbox is forked. Returns 0 or -errno.
 */
int console_attach(struct console *console, struct error *error);

/* Passes the size of the user's terminal on. Call on SIGWINCH. Harmless on CONSOLE_INIT. */
void console_resize(struct console *console);

/*
 * Once the process has ended: writes what is left to `output`, and closes that. See protocol/output_drain.h
 * for `deadline`.
 */
void console_drain(struct console *console, int64_t *deadline);

/* Restores the user's terminal and closes the pty. Harmless on CONSOLE_INIT. */
void console_close(struct console *console);
