/*
 * The server's one sandbox, and the keeper: a child process that makes the sandbox, and takes it down when
 * the server has gone, however that came about. The session's snapshots go with the sandbox, and the keeper
 * says where the changes are. Should it be killed as well, the broker ends the sandbox by itself
 * (sandbox_tie()).
 */
#pragma once

#include "api/launch.h"

/* Fixed once session_prepare() has returned, so any thread may read it. */
struct session {
    struct launch launch;
    struct policy policy; /* as `csbx up` will read it from the options */
    char name[32];        /* of the sandbox; each snapshot's stored name starts with this and a dot */
    bool has_copies;      /* there is a --cow */
    /* The file of --changes, or with `has_copies` one in the store, or empty. */
    char changes[PATH_MAX];
};

extern struct session session;

/* Checks the options in `session.launch`, and forks the keeper. Call before there is a thread. Returns 0 or
 * -errno. */
int session_prepare(struct error *error);

/* Has the sandbox made, unless that is done. For the main thread. Returns 0 or -errno. */
int session_start(struct error *error);

/* Waits until the keeper has finished, and exits: with `status`, or with the keeper's if that is 0.
 * Async-signal-safe. */
_Noreturn void session_exit(int status);

/* Appends what a model should know about the sandbox. */
void session_describe(struct buffer *out);
