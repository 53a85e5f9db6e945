/* A snapshot as a sentry gets it: a read-only mount of its directory alone, detached from the host's tree. */
#pragma once

#include "base/error.h"

/* Works for an ordinary user, and in a process with threads. Returns the mount or -errno. */
int snapshot_mount(int directory, struct error *error);
