/*
 * The sentry's side of CHANNEL_SNAPSHOT (protocol/snapshot/channels.h). Captures run one at a time.
 *
 * The sentry has one thread, so the table (table.h) is of one instant without more ado. The files whose bytes
 * the client lacks are then "unsent": each is held, so that removing it loses nothing, and a guest that is
 * about to change one waits while it is sent ahead of the others. Only a write through a mapping gives no
 * warning, so if there can be one, all guests are held from before the table until those files are saved.
 */
#pragma once

#include "sentry/fs/tmpfs/overlay.h"
#include "sentry/kernel/service.h"

extern const struct service capture_service;

/* Call before a file's own bytes change. Returns 0, or FILE_BUSY while a capture needs them as they are. */
int capture_before_write(struct overlay_node *node);

/* Forgets which snapshot was the last to be made, for a rollback. */
void capture_forget_latest(void);
