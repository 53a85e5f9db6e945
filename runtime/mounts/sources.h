/*
 * The binds that have to be detached before the container's namespaces are entered: only the host's root can
 * give a mount an id mapping, and the root of a user namespace may be unable to reach a source.
 *
 * One source may be provisional. The creator confirms or replaces it while its child makes the namespaces,
 * and sends the broker the outcome, which the broker waits for before it makes any mount.
 */
#pragma once

#include "runtime/mounts/scratch.h"

struct buffer;

/* `source` is the very string that a mount points to. `confirm` may rewrite it, and returns 0 or -errno. */
void mount_sources_set_provisional(char source[PATH_MAX],
                                   int (*confirm)(char source[PATH_MAX], struct error *error));

/*
 * Call before the broker is forked, and afterwards mount_sources_close(). `broker` is the creator's socket to
 * it. Returns 0 or -errno.
 */
int mount_sources_open(const struct oci_config *config, const struct scratch *scratch, int broker,
                       struct error *error);
/* In the creator, after the fork. A failure is the broker's to report. */
void mount_sources_confirm(void);
/* In the broker. Returns 0 or -errno. */
int mount_sources_await_confirmation(int creator, struct error *error);
void mount_sources_close(void);
/* Appends the descriptors, as ints. */
void mount_sources_keep(struct buffer *fds);

/* In the broker's own mount namespace, before such a mount of the config's is taken. Returns 0 or -errno. */
int mount_sources_make_overlay(const struct oci_config *config, size_t index);

/* A detached tree for the config's bind, or -errno. It can be had twice: for the sentry and for the view. */
int mount_sources_take(const struct oci_config *config, size_t index);
/* The same for the scratch directory, once. */
int mount_sources_take_scratch(void);
