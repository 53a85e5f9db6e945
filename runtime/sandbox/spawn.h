/*
 * The side of `csbx up` in sandbox_spawn(). With SPAWN_OPTION as its first word, it has a memfd as
 * descriptor 3. That holds its order: what must stay out of the argument list. After a failure it holds the
 * `struct error`.
 */
#pragma once

#include "oci/json.h"
#include "runtime/sandbox/sandbox.h"

#define SPAWN_OPTION "--spawned"

/* Zeroed, it asks for nothing. */
struct spawn_order {
    struct oci_pairs labels;
    int64_t timeout;
    struct json_document document;
};

/* Either way the caller frees the order. Returns 0 or -errno. */
int spawn_order_read(struct spawn_order *order, struct error *error);
void spawn_order_free(struct spawn_order *order);
void spawn_order_refuse(const struct error *error);
