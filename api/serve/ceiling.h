/* The operator's options of `csbx up`, which every sandbox gets. */
#pragma once

#include "base/error.h"

/*
 * Refuses those that cannot serve many sandboxes, notes in `server` what they choose, and starts and ends one
 * sandbox, so that a mistake shows now and not at a client's first request. Returns 0 or -errno.
 */
int ceiling_check(struct error *error);
