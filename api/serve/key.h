/* The API key. */
#pragma once

#include "base/error.h"

#define KEY_VARIABLE "CSBX_API_KEY"

/*
 * Sets `server.key` from the variable, which it removes so that no broker inherits it. Without that it takes
 * the key that the store has for `server.address`, so that clients go on after a restart, or else generates
 * one, which it stores if `keeps`. Returns 1 if it was the variable's, 0 if not, or -errno.
 */
int key_choose(bool keeps, bool on_loopback, struct error *error);
