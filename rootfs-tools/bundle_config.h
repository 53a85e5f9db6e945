/* A bundle's config.json: that of `csbx spec`, with the process that an image asks for. */
#pragma once

#include "oci/json.h"

struct bundle_request {
    int root; /* the finished root, where names are looked up and the working directory is made */
    const char *root_path;
    struct json settings; /* the member "config" of the image's config; may be absent */
    char **command;       /* ends with NULL; if not empty, it replaces the image's Cmd */
    bool terminal;
};

/* Appends the text. `error` is also that of the document of `settings`. Returns 0 or -errno. */
int bundle_config_write(const struct bundle_request *request, struct buffer *text, struct error *error);
