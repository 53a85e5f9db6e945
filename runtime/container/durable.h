/*
 * The durable directory of a lasting sandbox: STORE/sandboxes/KEY/NAME, where the key stands for the machine
 * and the state root. It holds what must outlast that root, which a restart of the host or the user's last
 * logout wipes: copies of the state files, the sandbox's settings, and what its broker leaves behind. The
 * lock of the state directory covers it. Unless a comment says otherwise, functions return 0 or -errno.
 */
#pragma once

#include "runtime/container/container.h"

#define DURABLE_SETTINGS "settings.json" /* see runtime/sandbox/settings.h */
#define DURABLE_BASE "base"              /* see snapshot/base.h */
#define DURABLE_MESSAGES "log"           /* see broker/results/messages.h */
#define DURABLE_END "end"                /* see protocol/sandbox_end.h */

/* Gives the directory that holds those of all sandboxes of `root`, by their names. */
void durable_find_all(const char *store, const char *root, char path[PATH_MAX]);

/* Makes the directory that the container's record names, empty but for the settings and the base. */
int durable_create(const struct container *container, const struct container_lasting *lasting,
                   struct error *error);
/* Returns one of its files or -errno. `flags` are those of open(). */
int durable_open(const struct container *container, const char *name, int flags, struct error *error);
/* Appends one of its files to `text`. */
int durable_read(const struct container *container, const char *name, struct buffer *text,
                 struct error *error);
int durable_write(const struct container *container, const char *name, const struct buffer *text,
                  struct error *error);
/* Copies the container's state into it. */
int durable_save(const struct container *container, struct error *error);
/* Also frees the deleted snapshots that only this sandbox used. Harmless if it is gone, or there is none. */
int durable_remove(const struct container *container, struct error *error);

/* If the sandbox `id` has lost its state directory, makes that again from the copies. Harmless otherwise. */
int durable_recover(const char *store, const char *root, const char *id, struct error *error);
/* The same for all of them. */
int durable_recover_all(const char *store, const char *root, struct error *error);
