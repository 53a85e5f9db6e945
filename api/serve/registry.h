/*
 * The server's sandboxes. An instance lives while the registry, a request or a process refers to it. Each
 * function that gives one out also gives a reference, which registry_release() takes back.
 */
#pragma once

#include "api/serve/instance.h"

/* Takes over the sandboxes that an earlier server on this address has left. Returns 0 or -errno. */
int registry_restore(struct error *error);

/* instance_start(), within --max-sandboxes (else -EAGAIN). The caller keeps its reference either way. */
int registry_start(struct instance *instance, const char *snapshot, int64_t timeout,
                   const struct network_spec *network, struct error *error);

/* instance_stop(). Of callers that race, all but one get -ESRCH. */
int registry_stop(struct instance *instance, struct error *error);

/* Both return NULL if there is none. `accepts` runs under the registry's lock. */
struct instance *registry_find(const char *id);
struct instance *registry_search(bool (*accepts)(const struct instance *instance, const void *context),
                                 const void *context);

void registry_hold(struct instance *instance);
/* Accepts NULL. */
void registry_release(struct instance *instance);

/* Returns a buffer of `struct instance *`. */
struct buffer registry_all(void);
void registry_release_all(struct buffer *instances);
#define AUTO_INSTANCES CLEANUP(registry_release_all)

/* Pauses the sandboxes that are due, samples their use, and removes those that have stopped. */
void registry_tend(void);
