/*
 * What the decoders of config.json's sections share; for oci/ alone. Failures stay in the JSON document, so
 * the decoders return nothing. What they allocate belongs to the config, which is thrown away on a failure.
 */
#pragma once

#include "oci/config.h"
#include "oci/json.h"

/* (uid_t)-1 means "no change" to the kernel. */
#define OCI_MAX_ID (UINT32_MAX - 1)

/* mount(2) would cut off what is longer. */
#define OCI_OVERLAY_OPTIONS_SIZE 4096

struct oci_decoder {
    struct oci_config *config;
    struct json_document document;
    struct buffer unknown_capabilities; /* their names, each after a space */
    struct buffer unknown_resources;    /* likewise */
};

/* Zeroed memory that lasts as long as the config, or NULL and a failure. */
void *oci_allocate(struct oci_decoder *decoder, size_t count, size_t size);

/* These four return the config's own copy, or NULL after a failure. They require their value. */
char *oci_copy_text(struct oci_decoder *decoder, const char *text);
char *oci_copy(struct oci_decoder *decoder, struct json string);
char *oci_copy_absolute_path(struct oci_decoder *decoder, struct json path);
/* A relative path is taken from `base`. */
char *oci_copy_path(struct oci_decoder *decoder, struct json path, const char *base);

struct oci_strings oci_copy_each(struct oci_decoder *decoder, struct json array,
                                 char *(*copy)(struct oci_decoder *, struct json));

struct oci_pairs oci_copy_pairs(struct oci_decoder *decoder, struct json object);

/* Lists `prefix` followed by `name` in `config->undecoded`, once. There must be few such names. */
void oci_note_undecoded(struct oci_decoder *decoder, const char *prefix, const char *name);

/* A member that csbx does not decode. Tables of them end with a NULL key. */
struct oci_undecoded {
    const char *key;
    enum json_kind kind;
};

/* Checks the kind of each of `members`, and notes those that ask for something. */
void oci_check_undecoded(struct oci_decoder *decoder, struct json object, const char *prefix,
                         const struct oci_undecoded *members);

void oci_decode_process(struct oci_decoder *decoder, struct json process);
void oci_decode_scheduling(struct oci_decoder *decoder, struct json process);
void oci_check_labels(struct oci_decoder *decoder, struct json process);
void oci_decode_mounts(struct oci_decoder *decoder, struct json mounts);
void oci_decode_hooks(struct oci_decoder *decoder, struct json section);
void oci_decode_devices(struct oci_decoder *decoder, struct json devices);
void oci_decode_seccomp(struct oci_decoder *decoder, struct json section);
struct oci_id_mappings oci_decode_id_mappings(struct oci_decoder *decoder, struct json array);
void oci_decode_linux(struct oci_decoder *decoder, struct json section);

/* Applies one item of "options" to a mount whose type is set. */
void oci_decode_mount_option(struct oci_decoder *decoder, struct json option, struct oci_mount *mount);
