/* Who an audit record is about. A connection keeps its actor, since it can outlast the process that made it.
 */
#pragma once

#include <stdint.h>

struct audit_actor {
    int32_t pid;   /* in the guests' pid namespace; 0 if it is not known */
    uint32_t step; /* see protocol/step.h; 0 for a process that is in none */
};
