#include "api/serve/templates.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "api/serve/access.h"
#include "api/serve/registry.h"
#include "base/log.h"
#include "base/text.h"

#define CLIENT_PREFIX "e2b."
#define TEMPORARY_PREFIX "e2b.." /* no client's, whose NAME is never empty */
#define DEFAULT_TAG "default"

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

bool templates_client_name(const char *id, char snapshot[SNAPSHOT_NAME_BYTES])
{
    const char *name = strchr(id, '/') ? strchr(id, '/') + 1 : id;
    size_t length = strcspn(name, ":.");
    const char *tag = name[length] ? name + length + 1 : DEFAULT_TAG;
    return length && name[length] != '.' && *tag && id[0] != '/' && id[0] != '.' &&
           snprintf(snapshot, SNAPSHOT_NAME_BYTES, CLIENT_PREFIX "%.*s.%s", (int)length, name, tag) <
               SNAPSHOT_NAME_BYTES &&
           !snapshot_check_name(snapshot, &(struct error){0});
}

bool templates_client_id(const char *snapshot, char id[SNAPSHOT_NAME_BYTES])
{
    if (!starts_with(snapshot, CLIENT_PREFIX) || starts_with(snapshot, TEMPORARY_PREFIX))
        return false;
    snprintf(id, SNAPSHOT_NAME_BYTES, "%s", snapshot + strlen(CLIENT_PREFIX));
    char *dot = strchr(id, '.');
    if (dot)
        *dot = ':';
    return dot;
}

/* A damaged one exists too: starting from it then says what is wrong. */
static bool exists(const char *snapshot)
{
    struct snapshot_info info;
    int err = snapshot_describe(&server.launch.place, snapshot, &info, &(struct error){0});
    return err != -ENOENT && err != -EINVAL;
}

static bool find_operators(const char *id, char snapshot[SNAPSHOT_NAME_BYTES])
{
    if (snprintf(snapshot, SNAPSHOT_NAME_BYTES, "%.*s", (int)strcspn(id, ":"), id) >= SNAPSHOT_NAME_BYTES)
        return false;
    if (strcmp(snapshot, "base") != 0)
        return !starts_with(snapshot, CLIENT_PREFIX) && exists(snapshot);
    *snapshot = '\0';
    return true;
}

bool templates_is_operators(const char *id)
{
    return find_operators(id, (char[SNAPSHOT_NAME_BYTES]){0});
}

int templates_find(const char *id, char snapshot[SNAPSHOT_NAME_BYTES], struct error *error)
{
    const char *tag = strchr(id, ':');
    if (((!tag || !strcmp(tag + 1, DEFAULT_TAG)) && find_operators(id, snapshot)) ||
        (templates_client_name(id, snapshot) && exists(snapshot)))
        return 0;
    return error_set(error, ENOENT,
                     "template '%s' not found: a template is base, a client's snapshot, or one that the "
                     "operator has made with `csbx snapshot create` or `csbx snapshot import`",
                     TEXT_SHOW(id));
}

int templates_take_temporary(struct sandbox *sandbox, char snapshot[SNAPSHOT_NAME_BYTES], struct error *error)
{
    char digits[17];
    access_make_secret(digits, sizeof(digits));
    snprintf(snapshot, SNAPSHOT_NAME_BYTES, TEMPORARY_PREFIX "%s", digits);
    return snapshot_create(sandbox, snapshot, NULL, error);
}

void templates_drop_temporary(const char *snapshot)
{
    struct error error;
    if (snapshot_delete(&server.launch.place, snapshot, &error))
        log_warning("%s", error.text);
}

static bool has_name(const struct instance *instance, const void *name)
{
    return !strcmp(instance->name, name);
}

void templates_sweep(void)
{
    AUTO_BUFFER struct buffer infos = BUFFER_INIT(256 * MIB);
    snapshot_list(&server.launch.place, &infos, &(struct error){0});
    buffer_for_each (info, &infos, const struct snapshot_info) {
        struct instance *source =
            starts_with(info->name, TEMPORARY_PREFIX) ? registry_search(has_name, info->sandbox) : NULL;
        if (source)
            templates_drop_temporary(info->name);
        registry_release(source);
    }
}
