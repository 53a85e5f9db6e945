/*
 * On-demand input. What a user types is meant for the shell or a pager unless the job reads it, so csbx must
 * not read ahead on a terminal. Such input comes over a stream socket, on which the sentry writes one byte
 * when a guest finds it empty. csbx answers with one read of the terminal.
 */
#pragma once

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>

/*
 * The socket is marked by its F_SETSIG signal, which travels with the descriptor. Without O_ASYNC and an
 * owner, the signal is never sent.
 */
#define ON_DEMAND_MARK SIGTTIN

/* Returns 0, or -1 with errno set. */
static inline int on_demand_mark(int socket)
{
    return fcntl(socket, F_SETSIG, ON_DEMAND_MARK);
}

static inline bool on_demand_is_marked(int fd)
{
    return fcntl(fd, F_GETSIG) == ON_DEMAND_MARK;
}
