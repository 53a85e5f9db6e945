/* The files of an image's directory, or of a root. No name and no symlink leads out of that directory. */
#pragma once

#include "oci/json.h"
#include "rootfs-tools/digest.h"

struct blob {
    char path[256];
    char digest[DIGEST_TEXT_BYTES]; /* empty where the format has none */
};

bool blob_exists(int directory, const char *path);
/* Opens a regular file for reading. Returns the descriptor or -errno. */
int blob_open(int directory, const char *path, struct error *error);

/* These two also check the digest, and return 0 or -errno. Either way the caller frees the result. */
int blob_read(int directory, const struct blob *blob, struct buffer *text, struct error *error);
int blob_parse(int directory, const struct blob *blob, struct json_document *document, struct error *error);

/* Records that the contents are not what the digest says. Returns -errno. */
int blob_mismatch(const struct blob *blob, struct error *error);
