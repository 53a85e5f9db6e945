/*
 * How a Unix socket that a guest listens on, in a writable bind, is told from one of the host's programs.
 *
 * A broker binds it by a name with a prefix. The kernel records that name with the socket and gives it to
 * whoever connects, so nothing that is done to a file can make a host program's socket pass for a guest's.
 * But that shows only once the connection is made. So that the host's programs do not see even an empty
 * connection, the file has a mark too, in its modification time, which the sentry lets no guest set or clear.
 */
#pragma once

#include <time.h>

#include "base/macros.h"

#define GUEST_SOCKET_PREFIX ".//.//./"
/* With its NUL, the name within the directory fills what the prefix leaves of `sun_path`. */
#define GUEST_SOCKET_NAME_BYTES 100
#define GUEST_SOCKET_MARK_NANOSECONDS 50521

static inline bool guest_socket_is_marked(struct timespec modified)
{
    return modified.tv_nsec == GUEST_SOCKET_MARK_NANOSECONDS;
}
