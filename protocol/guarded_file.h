/* A host file that the sentry keeps from guests in every mount: see runtime/mounts/own_directories.h. */
#pragma once

#include <stdint.h>

enum guard_kind {
    GUARD_CLOSED, /* it is not listed, and a lookup gives EACCES */
    GUARD_PINNED, /* it leads to a closed one, so removing or renaming it gives EBUSY */
};

struct guarded_file {
    uint64_t number;
    uint32_t device;
    enum guard_kind kind;
};
