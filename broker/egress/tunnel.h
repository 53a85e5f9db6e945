/*
 * Makes a connection through the proxy of --proxy. It works on its owner's watch, so that the owner is left
 * with a socket that is as if connected to the server: no byte of the server's has been read. The first
 * failure of each cause is told to the user, and each is audited.
 */
#pragma once

#include "base/loop.h"
#include "broker/egress/gate.h"

struct tunnel;

/*
 * Keeps `contact` and `watch`, whose descriptor it sets, and may replace; the owner closes that. Returns 0 or
 * -errno.
 */
int tunnel_open(const struct contact *contact, struct loop_watch *watch, struct tunnel **out);
/*
 * Call at each event of the watch. Returns EINPROGRESS while there is more to do. Otherwise it frees
 * `*tunnel` and sets it to NULL, and returns 0 or the errno for the guest.
 */
int tunnel_advance(struct tunnel **tunnel);
/* Gives up. Does nothing if `*tunnel` is NULL. */
void tunnel_cancel(struct tunnel **tunnel);

/* Whether `cause`, the detail of a refusal, has been logged already. */
bool tunnel_has_told(const char *cause);
