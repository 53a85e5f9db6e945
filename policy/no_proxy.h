/*
 * The variable no_proxy, which has no standard. This takes what curl, Go and Python take, and the wildcards
 * that people bring from Windows and Java. Entries are separated by commas, semicolons, bars or white space:
 *
 *     *                                          everything
 *     example.org  .example.org  *.example.org   that name, and all under it
 *     <local>                                    names without a dot
 *     192.0.2.1  ::1  [::1]  10.0.0.0/8  10.*    addresses; a name is not resolved to compare it
 *
 * An entry may have :PORT after it, and a scheme before it. One that is not understood matches nothing.
 */
#pragma once

#include "base/net/address.h"

/* `name` is in canonical form, or empty. `address` may be NULL. A `port` of 0 matches an entry with any. */
bool no_proxy_matches(const char *list, const char *name, const struct ip_address *address, uint16_t port);
