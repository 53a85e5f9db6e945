/*
 * The messages of a lasting sandbox, which has no terminal and no relay. They belong in a file, which the
 * sentry must not hold: a broken one could fill the disk. So they pass through a pipe, and the broker copies
 * a bounded amount. Without messages_prepare() the others do nothing.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Turns the log from its file to the pipe. Appends to `kept` the descriptors that have to stay open. */
int messages_prepare(struct buffer *kept, struct error *error);
int messages_start(struct error *error);
/* Copies what has been logged so far. */
void messages_flush(void);
/* The same, and turns the log back to the file, for the broker's last words. */
void messages_finish(void);
