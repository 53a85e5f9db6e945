/*
 * What the server knows of one of its sandboxes. The library has the truth: the ids, the tokens and the
 * client's request are labels of the sandbox, and its state and deadline are read again whenever it is
 * opened.
 *
 * A sandbox's id is all that its public ports ask for, so the id has a secret part. The sandbox's name, which
 * other users can see among the host's processes, has only the part before it.
 *
 * Functions return 0 or -errno, and -ESRCH for a sandbox that has stopped or is gone.
 */
#pragma once

#include <pthread.h>

#include "api/serve/decode.h"
#include "base/list.h"

#define INSTANCE_NAME_PREFIX "e2b-"
#define INSTANCE_PUBLIC_DIGITS 10
#define INSTANCE_ID_DIGITS 36
#define INSTANCE_TOKEN_DIGITS 48

struct instance {
    /* The registry's. */
    struct list node;
    unsigned references;
    int64_t retry_time; /* before which registry_tend() leaves it alone, after a failure */

    /* Constant once it is in the registry. */
    char id[INSTANCE_ID_DIGITS + 1], name[sizeof(INSTANCE_NAME_PREFIX) + INSTANCE_PUBLIC_DIGITS];
    char token[INSTANCE_TOKEN_DIGITS + 1], traffic_token[INSTANCE_TOKEN_DIGITS + 1];
    char *request_text; /* the JSON that it was made from, and that `spec` points into */
    struct json_document document;
    struct error document_error;
    struct sandbox_spec spec;
    char idempotency_key[256];
    int64_t created; /* this and all below are on CLOCK_REALTIME */
    struct policy_ceilings ceilings;
    bool starts_in_home; /* a command's default directory is its user's home, and not the sandbox's own */

    /* Held while the sandbox is opened or changed, and to write the next three. */
    pthread_mutex_t lock;
    _Atomic bool paused;
    _Atomic int64_t deadline;   /* at which its broker ends it */
    _Atomic int64_t pause_time; /* at which the server pauses it, or TIME_NEVER */

    struct list processes; /* process.c's */
    struct buffer samples; /* usage.c's */
};

/* Makes one with a new id and tokens from a client's JSON. It has no sandbox yet. */
int instance_create(const char *request_text, struct instance **out, struct error *error);
void instance_free(struct instance *instance);

/* Starts its sandbox, from `snapshot` or with NULL from the operator's own root. */
int instance_start(struct instance *instance, const char *snapshot, int64_t timeout,
                   const struct network_spec *network, struct error *error);
/* Makes one for a sandbox that an earlier server started. -EMEDIUMTYPE means that it is another's. */
int instance_adopt(const char *name, struct instance **out, struct error *error);
/* Ends and removes its sandbox. -ESRCH means that it had stopped before; it is removed all the same. */
int instance_stop(struct instance *instance, struct error *error);

/* Opens its sandbox, which may be paused. Either way the caller closes `sandbox`. */
int instance_open(struct instance *instance, struct sandbox *sandbox, struct error *error);
/* The same, but it has to run. With `wakes`, a paused one is resumed if its client has asked for that. */
int instance_enter(struct instance *instance, struct sandbox *sandbox, bool wakes, struct error *error);

/* When it ends or pauses. */
int64_t instance_end_time(const struct instance *instance);

/* Both refuse a paused one. The second never shortens its time. */
int instance_set_timeout(struct instance *instance, int64_t timeout, struct error *error);
int instance_extend_timeout(struct instance *instance, int64_t timeout, struct error *error);

/* Without `keeps_memory` these end its processes and keep its files. -EALREADY: it was in that state. */
int instance_pause(struct instance *instance, bool keeps_memory, struct error *error);
int instance_resume(struct instance *instance, int64_t timeout, bool keeps_memory, struct error *error);
/* Does nothing unless its `pause_time` has come. */
int instance_pause_if_due(struct instance *instance, struct error *error);

int instance_narrow_network(const struct sandbox *sandbox, const struct network_spec *network,
                            struct error *error);

/* For instance.c and instance_time.c alone. The caller holds the lock. */
int instance_open_locked(struct instance *instance, struct sandbox *sandbox, struct error *error);
/* A sandbox that is to pause at its timeout gets this much more from its broker, in case no server runs. */
#define INSTANCE_PAUSE_GRACE (60 * SECOND)
