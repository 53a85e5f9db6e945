/* Times for people and for other programs, in RFC 3339 and UTC. */
#pragma once

#include "base/clock.h"

struct timestamp {
    char text[48];
};

/*
 * `time` counts from 1970 and is not negative. With `exact` the text has nanoseconds. Unlike gmtime(), this
 * opens no zone file, so the sentry may call it.
 */
struct timestamp timestamp_format(int64_t time, bool exact);
