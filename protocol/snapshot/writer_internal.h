/* The writer's state, shared by writer.c, which makes the index, and objects.c. */
#pragma once

#include "base/content_hash.h"
#include "protocol/snapshot/writer.h"

struct snapshot_object_state {
    bool linked; /* from another snapshot, and so already synced */
    bool used;
};

struct snapshot_writer {
    int directory;
    struct buffer trees, nodes, entries, origins, heap;
    uint32_t origins_taken;
    struct buffer objects; /* a struct snapshot_object_state for each, from number 1 on */

    /* The pack that is being filled. It ends with the bytes of the present file, while that may be packed. */
    struct buffer pack;
    uint32_t pack_number; /* 0 until it has a file */

    /* The present file */
    uint64_t size, data_pages;
    size_t start_in_pack;
    struct content_hash hash;
    int fd; /* of its own object, or -1 */
    uint32_t object;
    bool cloned;
};

/* Writes the last pack, removes the objects that are not `used`, and syncs the others. */
int snapshot_objects_finish(struct snapshot_writer *writer);
