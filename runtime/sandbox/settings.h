/* The stored form of a sandbox's settings: a JSON file in its durable directory. */
#pragma once

#include "oci/json.h"
#include "runtime/sandbox/sandbox.h"

#define SANDBOX_SETTINGS_VERSION 1

/* Those of a sandbox that starts now. The result points into the arguments. `timeout` is 0 for none. */
struct sandbox_settings sandbox_settings_make(const struct policy *policy, struct oci_pairs labels,
                                              int64_t timeout);

/* A failure is left in `text`. */
void sandbox_settings_encode(const struct sandbox_settings *settings, struct buffer *text);

/* The first replaces `settings`, which may be zeroed. The second needs the lock. Both return 0 or -errno. */
int sandbox_settings_load(struct sandbox_settings *settings, const struct container *container,
                          struct error *error);
int sandbox_settings_save(const struct sandbox_settings *settings, const struct container *container,
                          struct error *error);
void sandbox_settings_free(struct sandbox_settings *settings);

/*
 * Returns -EEXIST if `path`, the value of a later command's `option`, is the sandbox's own --audit, --report
 * or
 * --changes. `path` is absolute, or NULL.
 */
int sandbox_settings_check_result(const struct sandbox_settings *settings, const char *option,
                                  const char *path, struct error *error);

/* Returns 0, or -E2BIG or -EINVAL for labels that cannot be stored. */
int sandbox_labels_check(struct oci_pairs labels, struct error *error);
void sandbox_labels_encode(struct oci_pairs labels, struct json_writer *writer);
/* The result points into the document. The caller frees its `items` with memory_free(). */
struct oci_pairs sandbox_labels_decode(struct json top);
