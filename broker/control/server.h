/*
 * The control server: the broker's side of protocol/control.h, which serves start, kill, pause, update and
 * exec. It never blocks on a client.
 */
#pragma once

#include "protocol/control.h"

/* Serves `creator`, and whoever connects to `listener`, which is bound or -1. Returns 0 or -errno. */
int control_serve(int creator, int listener, struct error *error);
/* `failure` may be NULL. Returns 0 or -errno. */
int control_reply(int connection, const struct error *failure, int status);
