/* What state.json holds. docs/usage.md describes the format. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "runtime/container/host_process.h"

#define STATE_RECORD_VERSION 1

enum container_status {
    CONTAINER_CREATING,
    CONTAINER_CREATED,
    CONTAINER_RUNNING,
    CONTAINER_PAUSED,
    CONTAINER_STOPPED,
};

struct state_record {
    enum container_status phase; /* how far it has got: one of the first three */
    bool paused;
    bool transient; /* its creator means to delete it, and if that dies the id is free again */
    int64_t created;
    uint64_t cpu_quota, cpu_period; /* in force under a ceiling, which bounds the two together; otherwise 0 */
    struct host_process creator, broker;
    char bundle[PATH_MAX];
    char scratch[PATH_MAX]; /* empty if it has none */
    char durable[PATH_MAX]; /* of a lasting sandbox (see durable.h), and empty for any other container */
};

const char *container_status_name(enum container_status status);

/* The status now, for which it looks at the processes. */
enum container_status state_record_status(const struct state_record *record);

/* A failure is left in `text`. */
void state_record_encode(const struct state_record *record, struct buffer *text);
/* Returns 0, -EPROTONOSUPPORT for another version, or another -errno. */
int state_record_decode(const char *text, size_t size, struct state_record *record, struct error *error);
