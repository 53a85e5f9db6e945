/*
 * A container's directory under the state root. The id is taken while the directory is locked or holds a
 * record. Whoever changes the container holds the lock. Readers need none, since each file is replaced as a
 * whole. Unless a comment says otherwise, functions return 0 or -errno.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define STATE_RECORD "state.json"
#define STATE_CONFIG "saved-config.json"
#define STATE_PROCESS "process" /* in place of the config, a lasting sandbox has a flat process */
#define STATE_CGROUP "cgroup"
#define STATE_SHOWN "shown" /* see runtime/container/secrets.h */
#define STATE_CONTROL "control"

/* The root of a user who has no runtime directory, as a format for the user's id. */
#define STATE_TEMPORARY_ROOT "/tmp/csbx-%u"

struct state {
    int directory; /* -1 for a container without an id */
    const char *root, *id;
};

#define STATE_INIT ((struct state){.directory = -1})

/*
 * /run/csbx for the host's root, and otherwise under XDG_RUNTIME_DIR. For an ordinary user who has none, it
 * is /tmp/csbx-UID. Valid until exit.
 */
const char *state_default_root(void);

/*
 * Anyone can take that name in /tmp first, so call this before using a root. Returns 0 for a root elsewhere,
 * or one that is the caller's alone, and -ENOENT if it is missing and `make` is not set.
 */
int state_check_root(const char *root, bool make, struct error *error);

bool state_is_valid_id(const char *id);

/* Makes a directory and those above it that are missing, closed to other users. */
int state_make_directories(const char *directory);

/* Opens the directory, which it first makes if `make` is set. Otherwise -ENOENT says that there is none. */
int state_open(struct state *state, const char *root, const char *id, bool make, struct error *error);
void state_close(struct state *state);

/*
 * Waits for at most `timeout`, and then returns -EWOULDBLOCK. Returns -ENOENT if the directory has been
 * removed meanwhile. Harmless without a directory, as are the next two.
 */
int state_lock(const struct state *state, int64_t timeout);
void state_unlock(const struct state *state);

int state_write(const struct state *state, const char *name, const struct buffer *text, struct error *error);
/* Returns -ENOENT if there is no such file. */
int state_read(const struct state *state, const char *name, struct buffer *text, struct error *error);

/* Removes the files named above, and no others. */
int state_clear(const struct state *state, struct error *error);
/* The same, and then the directory. */
int state_remove(const struct state *state, struct error *error);
