/*
 * The files of --env-file, in the form that dotenv libraries and Docker Compose share: NAME=VALUE lines, with
 * an optional "export", quotes and comments. Nothing is expanded. A NAME alone passes on the host's variable.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* The length of the variable's name that `text` starts with. */
size_t env_name_length(const char *text);
/* The host's NAME=VALUE for the first `length` bytes of `name`, or NULL. */
const char *env_find_on_host(const char *name, size_t length);

/*
 * Appends each variable of `text`, which is followed by a NUL, as NAME=VALUE and a NUL. An error names the
 * line and quotes none of it, since values are often secrets. Returns 0 or -errno.
 */
int env_file_parse(const char *text, size_t size, struct buffer *variables, struct error *error);
