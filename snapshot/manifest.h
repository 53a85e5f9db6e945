/*
 * A snapshot's manifest: what it is, and the base that its files lie on. It is a list of the records of
 * protocol/changes_layer.h, so that paths keep their bytes. The first record has the version, and the last a
 * checksum of the others. A reader passes over keys that it does not know.
 *
 * A manifest may come from an imported archive, so it grants nothing: its paths are only compared and shown.
 */
#pragma once

#include "protocol/changes_layer.h"

#define MANIFEST_FILE "manifest"
#define MANIFEST_MAX_BYTES (24 * MIB)

/* The records that describe the snapshot. Numbers are decimal. */
#define MANIFEST_CREATED "created" /* nanoseconds since 1970 */
#define MANIFEST_SANDBOX "sandbox"
/* The value is a number that changes when the host's directory at the path is seen to change. */
#define MANIFEST_STAMP "stamp"

/* The records of its base. The root's value is one of the three kinds, and its path as said there. */
#define MANIFEST_ROOT "root"
#define MANIFEST_ROOT_DEFAULT "default"  /* the host's programs; "/" */
#define MANIFEST_ROOT_DIRECTORY "rootfs" /* the host's path */
#define MANIFEST_ROOT_IMAGE "image"    /* the digest of the image's config; the snapshot has all its files */
#define MANIFEST_COW "cow"             /* the host's path, and the sandbox's */
#define MANIFEST_TOOLS "tools"         /* present if --tools was given */
#define MANIFEST_IMAGE_CONFIG "config" /* the image's config, as JSON */

/* These count with the base, but are only the defaults of a sandbox that starts from the snapshot. */
#define MANIFEST_USER "user"
#define MANIFEST_WORKDIR "workdir"

/* The first record with `key`. If there is none, its key is NULL and its other strings are empty. */
struct changes_record manifest_find(const struct buffer *manifest, const char *key);
/* The next one with the key of `record`, which is of this manifest. */
struct changes_record manifest_find_next(const struct buffer *manifest, struct changes_record record);
uint64_t manifest_number(const struct buffer *manifest, const char *key);
bool manifest_root_is(const struct buffer *manifest, const char *kind);

/* Starts an empty buffer with the version. */
void manifest_begin(struct buffer *manifest);
void manifest_add(struct buffer *manifest, const char *key, const char *value, const char *path);
void manifest_add_number(struct buffer *manifest, const char *key, uint64_t number, const char *path);
/* Copies the records with `key`, or those of the base. */
void manifest_copy(struct buffer *manifest, const struct buffer *from, const char *key);
void manifest_copy_base(struct buffer *manifest, const struct buffer *from);
/* Appends the checksum. */
void manifest_end(struct buffer *manifest);

/* Returns 0, -EBADMSG for a damaged one, or -EPROTO for one of a later version. */
int manifest_check(const struct buffer *manifest);
