/*
 * A pseudo-terminal (Linux's drivers/tty/pty.c). It lives as long as its slave's inode is referenced: by the
 * master side, by every open slave file, and by the session that it controls. Once the master side is closed
 * it is hung up for good.
 */
#pragma once

#include <sys/ioctl.h>

#include "sentry/fs/tty/discipline.h"
#include "sentry/fs/tty/tty.h"

/* The devices of TTY_AUXILIARY_MAJOR. */
enum {
    TTY_MINOR_TTY,
    TTY_MINOR_CONSOLE,
    TTY_MINOR_PTMX
};

struct pty {
    struct inode inode;
    struct path directory; /* the root of its devpts */
    unsigned number;

    struct discipline discipline;
    struct winsize size;
    struct wait_queue master_queue, slave_queue;

    size_t slave_files;
    bool slave_closed; /* the slave has been open, and is not now */
    bool hung_up, locked, exclusive;
    /*
     * What a step's command leaves behind is to live on. So the command's exit sends no SIGHUP, and after the
     * hang-up output is discarded instead of refused.
     */
    bool belongs_to_step;
    bool typing_suspended; /* by tcflow() on the master */

    /* VTIME between bytes: runs while a reader waits and the amount of input stays `gap_input`. */
    struct timer gap;
    size_t gap_input;

    /* The session stays after a hang-up, with `control.device` 0, so that its leader's exit is noticed. */
    struct controlling_terminal control;
    struct session *session;
};

/* devpts.c */

/* Finds the root of the devpts that a ptmx node belongs to. The caller owns `*out`. Returns 0 or -errno. */
int devpts_find(struct caller *caller, const struct path *ptmx, struct path *out);
/*
 * Makes a locked pty. The caller is its master side, and ends with pty_close_master(). Returns 0 or -errno.
 */
int devpts_add_pty(struct caller *caller, const struct path *directory, struct pty **out);
/* The pty whose slave this inode is, or NULL. */
struct pty *devpts_pty_of(struct inode *inode);
/* Opens the slave without a permission check. The caller owns `*out`. Returns 0 or -errno. */
int devpts_open_slave(struct caller *caller, struct pty *pty, int flags, struct file **out);

/* pty.c */

/* For a pty whose inode is set up. */
void pty_init(struct pty *pty);
void pty_destroy(struct pty *pty);
/* Delivers the discipline's pending wake-ups and signals. Call after anything that changes the discipline. */
void pty_notify(struct pty *pty);
void pty_resize(struct pty *pty, struct winsize size);
/* Hangs up, and puts the master side's reference. */
void pty_close_master(struct pty *pty);

/* master.c and slave.c. They set up a new file, and return 0 or -errno. */
int master_open(struct caller *caller, struct file *file);
int slave_open(struct caller *caller, struct pty *pty, struct file *file);

/* console.c. NULL if there is none. */
struct pty *console_pty(void);

/* jobs.c */

/* The process's controlling terminal, or NULL. */
struct pty *jobs_terminal_of(const struct process *process);
/*
 * Makes the pty the controlling terminal of a session leader that has none, if the pty is free. Returns
 * whether it did.
 */
bool jobs_acquire(struct pty *pty, struct process *process);
void jobs_signal_foreground(const struct pty *pty, int signal);
void jobs_hang_up(struct pty *pty);
/* Returns 0 if the caller may go on. One in the background gets -EIO, or `signal` and -ERESTARTSYS. */
int jobs_check(struct caller *caller, const struct pty *pty, int signal);
