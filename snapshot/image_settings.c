#include "snapshot/image_settings.h"

#include <limits.h>
#include <string.h>

#define MAX_VARIABLES 4096

int image_settings_parse(struct image_settings *settings, const char *config, struct error *error)
{
    if (json_parse(&settings->document, config, strlen(config), error))
        return error_prefix(error, "the image's config");
    struct json given = json_member(json_root(&settings->document), "config");
    struct json workdir = json_member(given, "WorkingDir");
    settings->environment = json_member(given, "Env");
    settings->user = json_string(json_member(given, "User"));
    settings->workdir = json_string(workdir);
    if (strlen(settings->workdir) >= PATH_MAX - 1)
        json_fail(workdir, "it is too long");
    if (json_count(settings->environment) > MAX_VARIABLES)
        json_fail(settings->environment, "there are over %d", MAX_VARIABLES);
    json_for_each (variable, settings->environment, JSON_ARRAY)
        json_string(variable);
    return json_result(&settings->document) ? error_prefix(error, "the image's config") : 0;
}

void image_settings_free(struct image_settings *settings)
{
    json_free(&settings->document);
}
