/* What a job takes from an image's config, which is hostile: ENV, USER and WORKDIR. */
#pragma once

#include "oci/json.h"

struct image_settings {
    struct json_document document;
    struct json environment;    /* an array of strings, or absent */
    const char *user, *workdir; /* empty if not given */
};

/* Returns 0 or -errno. Either way the caller frees `settings`, which must stay where it is. */
int image_settings_parse(struct image_settings *settings, const char *config, struct error *error);
void image_settings_free(struct image_settings *settings);
