/*
 * Keeping the terminal on standard input in raw mode for a while. A watcher process restores it if this one
 * dies first, which nothing in this process could do after SIGKILL.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <termios.h>

struct raw_mode {
    bool active;
    struct termios original;
    pid_t watcher;
    int lifeline; /* a pipe to the watcher, which acts when it closes */
};

/* Leaves `mode` inactive if standard input is no terminal. Returns 0 or -errno. */
int raw_mode_enter(struct raw_mode *mode);
/* Restores the terminal and reaps the watcher. Harmless if `mode` is not active. */
void raw_mode_leave(struct raw_mode *mode);
