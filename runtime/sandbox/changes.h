/*
 * A running sandbox's changes, for a client that may go on to apply them (protocol/live_changes.h). To only
 * read them, sandbox_export_changes() in files.h is enough.
 */
#pragma once

#include "runtime/sandbox/sandbox.h"

struct sandbox_changes {
    int control, channel;
};

#define SANDBOX_CHANGES_INIT ((struct sandbox_changes){-1, -1})

/* Whatever the result, the caller closes `changes`. A rollback ends it. */
int sandbox_changes_open(struct sandbox_changes *changes, const struct sandbox *sandbox, struct error *error);
void sandbox_changes_close(struct sandbox_changes *changes);

/*
 * Writes the layer to `fd`, while the guests are held. With `to_apply`, the sandbox first copies the host's
 * files that it has only moved or changed the attributes of, since applying replaces those. -ENODATA means
 * that the layer is written, but lacks a part of some files.
 */
int sandbox_changes_export(const struct sandbox_changes *changes, const struct sandbox *sandbox,
                           bool to_apply, int fd, struct error *error);
/* Tells the sandbox what has been applied. `records` is a file of CHANGES_APPLIED records. */
int sandbox_changes_note_applied(const struct sandbox_changes *changes, int records, struct error *error);
