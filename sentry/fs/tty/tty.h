/*
 * Terminals, as the rest of the sentry sees them. Every terminal is a pty of a devpts. A console is one
 * whose master side is not a guest's file but a bridge to a terminal of the host.
 */
#pragma once

#include "sentry/kernel/task.h"

#define TTY_AUXILIARY_MAJOR 5 /* minors 0 to 2: /dev/tty, /dev/console and /dev/ptmx */
#define TTY_SLAVE_MAJOR 136
#define TTY_MAX_PTYS 4096 /* in one devpts */

struct devpts_options {
    gid_t gid; /* of the terminals, if given; otherwise they get their opener's */
    bool gid_given;
    mode_t mode, ptmx_mode;
};

/* The caller owns `*root`. Returns 0 or -ENOMEM. */
int devpts_create(const struct devpts_options *options, struct dentry **root);

/* Sets up `file` for a device of the two majors above. Returns 0 or -errno (-ENXIO for any other device). */
int tty_open_device(struct caller *caller, struct file *file);

struct console;

/*
 * Makes a console in the devpts whose root is `devpts`, as the controlling terminal of `task`, which leads
 * its session. `host_terminal` is the non-blocking slave of a host pty in raw mode, of which it takes a copy.
 * The caller owns `*out` and `*slave`, which is open for reading and writing. Returns 0 or -errno.
 */
int tty_console_attach(struct task *task, const struct path *devpts, int host_terminal, struct console **out,
                       struct file **slave);
/* Makes the console /dev/console, which is never closed. */
void tty_console_set_system(struct console *console);
/* Copies each host terminal's window size to its console. */
void tty_consoles_resized(void);
/* True once all output has gone to the host or never can, and for NULL. */
bool tty_console_drained(const struct console *console);
/*
 * Once the queued output has gone: hangs the console up, frees it, and schedules `closed` unless that is
 * NULL.
 */
void tty_console_close(struct console *console, struct loop_job *closed);
/* Has a console that is closing go without its queued output. */
void tty_console_abandon(struct console *console);
