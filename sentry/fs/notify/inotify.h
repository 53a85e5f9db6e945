/*
 * inotify(7). Each guest instance is a queue in the sentry. Events on host-backed files come from a single
 * host instance, and all others from the VFS.
 */
#pragma once

#include <sys/inotify.h>

#include "sentry/vfs/file.h"

/* The first two limits are for the whole sandbox. */
#define INOTIFY_MAX_INSTANCES 1024
#define INOTIFY_MAX_WATCHES 65536
#define INOTIFY_MAX_QUEUED_EVENTS 16384

/* The caller owns `*out`. All return -errno on failure. */
int inotify_file_create(struct caller *caller, int flags, struct file **out);
bool file_is_inotify(const struct file *file);
/* Returns the watch descriptor. */
int inotify_watch(struct file *file, const struct path *path, uint32_t mask);
int inotify_unwatch(struct file *file, int number);
/* The newest queued event. Only for a waiter that the queue has just woken, when there is sure to be one. */
const struct inotify_event *inotify_latest_event(const struct file *file);
void inotify_discard_events(struct file *file);
