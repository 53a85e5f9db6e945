/* Ranges of user or group ids, as a user namespace or an idmapped mount has them. */
#pragma once

#include "base/macros.h"

struct oci_id_mapping {
    uint32_t container_id, host_id, size;
};

struct oci_id_mappings {
    struct oci_id_mapping *items;
    size_t count;
};
